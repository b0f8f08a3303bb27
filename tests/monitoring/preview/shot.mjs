// shot.mjs OUT WIDTH URL: draws a dashboard in Chromium, and writes OUT.png and OUT.json. It exits 1 if the page has a fault.
// DASHBOARDS names their folder, and PROM a Prometheus. HEIGHT cuts the picture short.
import { execSync } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import puppeteer from 'puppeteer-core';

const { PROM, DASHBOARDS, HEIGHT } = process.env;
const [out, width, url] = process.argv.slice(2);
const here = import.meta.dirname;
const HTML = `<!doctype html><meta charset=utf-8><link rel=stylesheet href=/page.css>
<style>@font-face{font-family:Inter;src:local("Inter Regular"),local("Inter")}@font-face{font-family:Inter;font-weight:500;src:local("Inter Medium")}</style>
<script>window.process={env:{}};window.__grafana_public_path__='/public/'</script><body><div id=root></div><script type=module src=/page.js></script>`;
const TYPES = { js: 'text/javascript', css: 'text/css', svg: 'image/svg+xml' };

function serve(request, response) {
  const [path] = request.url.split('?');
  if (path.startsWith('/prom/')) {
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    return request.pipe(http.request(PROM + request.url.slice(5), { method: request.method, headers }, (answer) => answer.pipe(response)));
  }
  if (path.startsWith('/d/')) return response.setHeader('content-type', 'text/html').end(HTML);
  const file = path.startsWith('/dashboard/') ? `${DASHBOARDS}/${path.split('portwatch-')[1]}.json`
    : path.startsWith('/public/build/') ? `${here}/node_modules/@grafana/ui/dist/public${path.slice(13)}` : `${here}/dist${path}`;
  response.setHeader('content-type', TYPES[path.split('.').pop()] ?? 'text/plain');
  return fs.existsSync(file) ? response.end(fs.readFileSync(file)) : response.writeHead(404).end();
}

// Runs in the page. A table makes only the cells that are in view.
function cutOff() {
  const faults = [];
  for (const grid of document.querySelectorAll('[role=grid]')) {
    const title = grid.closest('section').querySelector('h2').textContent;
    if (grid.scrollWidth > grid.clientWidth + 1) faults.push(`${title}: the table is cut off, at ${grid.clientWidth} of ${grid.scrollWidth} px`);
    for (const cell of grid.querySelectorAll('[role=gridcell], [role=columnheader]')) {
      const box = cell.getBoundingClientRect(), walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), range = document.createRange();
      while (walker.nextNode()) {
        range.selectNodeContents(walker.currentNode);
        const text = range.getBoundingClientRect();
        if (text.right > box.right || text.bottom > box.bottom + 1 || text.top < box.top - 1) faults.push(`${title}: "${cell.textContent}" is cut off`);
      }
    }
  }
  return faults;
}

const server = http.createServer(serve).listen(0, '127.0.0.1');
const browser = await puppeteer.launch({
  executablePath: execSync('command -v chromium').toString().trim(),
  args: [...(process.getuid?.() === 0 ? ['--no-sandbox'] : []), '--disable-gpu', '--disable-background-networking', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  timeout: 120000,
});
const page = await browser.newPage(), faults = [];
page.on('pageerror', (error) => faults.push(`the page threw ${String(error.stack).slice(0, 400)}`));
await page.setViewport({ width: +width, height: 2900 });
await page.goto(`http://127.0.0.1:${server.address().port}${url}`, { timeout: 120000 });
await page.waitForFunction('window.seen && Object.keys(seen.panels).length >= seen.expected', { timeout: 30000 })
  .catch(() => faults.push('not every panel was drawn'));
await page.waitForNetworkIdle({ idleTime: 700 });

const { panels, variables, ...seen } = await page.evaluate(() => ({ ...window.seen, variables: window.seen.variables() }));
faults.push(...seen.faults, ...(await page.evaluate(cutOff)));
for (const [name, it] of Object.entries({ ...variables, ...panels })) {
  if (it.error) faults.push(`${name}: it has the error ${it.error}`);
  if (it.isTile && it.colour === 'green' && !it.hasData) faults.push(`${name}: the tile is green with no data`);
}
fs.writeFileSync(`${out}.json`, JSON.stringify({ panels, variables }, null, 1));
const bottom = await page.evaluate(() => Math.max(...[...document.querySelectorAll('section')].map((it) => it.getBoundingClientRect().bottom), 200));
await page.screenshot({ path: `${out}.png`, captureBeyondViewport: false, clip: { x: 0, y: 0, width: +width, height: +HEIGHT || bottom + 16 } });
await browser.close();
server.close();
faults.forEach((fault) => console.log(fault));
process.exit(faults.length ? 1 : 0);
