// Stands in for what a Grafana server gives its front end: the registries, the services and the back end.
import { from, map } from 'rxjs';
import * as D from '@grafana/data';
import * as R from '@grafana/runtime';
import * as S from '@grafana/scenes';
import { PrometheusDatasource } from '@grafana/prometheus';

export const theme = D.createTheme({ colors: { mode: 'dark' } });
R.config.theme2 = theme;
R.config.bootData.user = { timezone: 'utc', weekStart: '', language: 'en-US' };

export const None = () => null;
export const any = () => true;
const numbers = (field) => field.type === 'number';
const transformers = new Map(Object.values(D.standardTransformers).map((it) => [it.id, it]));
export const knowsTransformation = (id) => transformers.has(id);

D.standardTransformersRegistry.setInit(() =>
  [...transformers.values()].map((it) => ({ id: it.id, name: it.name, transformation: () => Promise.resolve(it), editor: None })));
D.standardEditorsRegistry.setInit(() => ['number', 'text', 'boolean', 'select', 'radio', 'slider'].map((id) => ({ id, name: id, editor: None })));
D.standardFieldConfigEditorRegistry.setInit(() => [
  ['unit', D.stringOverrideProcessor, any], ['min', D.numberOverrideProcessor, numbers], ['max', D.numberOverrideProcessor, numbers],
  ['decimals', D.numberOverrideProcessor, numbers], ['displayName', D.displayNameOverrideProcessor, any], ['noValue', D.stringOverrideProcessor, any],
  ['color', D.identityOverrideProcessor, any], ['links', D.dataLinksOverrideProcessor, any], ['mappings', D.valueMappingsOverrideProcessor, any],
  ['thresholds', D.thresholdsOverrideProcessor, any], ['filterable', D.booleanOverrideProcessor, any],
].map(([id, process, shouldApply]) => ({ id, path: id, name: id, process, shouldApply, editor: None, override: None, settings: { expandTemplateVars: true } })));

// One query of /api/ds/query, by Prometheus's API. Each series becomes a frame.
async function ask(target, start, end) {
  const step = Math.max(target.intervalMs, 15000) / 1000;
  const scrape = target.interval ? D.rangeUtil.intervalToSeconds(target.interval) : 15;
  const query = target.expr.replaceAll('$__rate_interval', `${Math.max(step + scrape, 4 * scrape)}s`)
    .replaceAll('$__interval', `${step}s`).replaceAll('$__range', `${Math.round(end - start)}s`);
  const align = (time) => Math.floor(time / step) * step;
  const body = new URLSearchParams(target.instant ? { query, time: end } : { query, start: align(start), end: align(end), step });
  const answer = await (await fetch(`/prom/api/v1/${target.instant ? 'query' : 'query_range'}`, { method: 'POST', body })).json();
  if (answer.error) return { error: answer.error, status: 400 };
  const frames = answer.data.result.map(({ metric, value, values = [value] }) => ({
    schema: {
      refId: target.refId,
      meta: { custom: { resultType: answer.data.resultType } },
      fields: [
        { name: 'Time', type: 'time', config: { interval: step * 1000 } },
        { name: metric.__name__ ?? 'Value', type: 'number', labels: metric,
          config: target.legendFormat ? { displayNameFromDS: D.renderLegendFormat(target.legendFormat, metric) } : {} },
      ],
    },
    data: { values: [values.map(([time]) => time * 1000), values.map(([, it]) => +it)] },
  }));
  return { frames: frames.length ? frames : [{ schema: { refId: target.refId, fields: [] }, data: { values: [] } }] };
}

async function answer({ url, params, data }) {
  if (!url.includes('/api/ds/query')) return (await fetch(`/prom/${url.split('/resources/')[1]}?${new URLSearchParams(params ?? data)}`)).json();
  const results = data.queries.map(async (target) => [target.refId, await ask(target, data.from / 1000, data.to / 1000)]);
  return { results: Object.fromEntries(await Promise.all(results)) };
}

R.setBackendSrv({ fetch: (request) => from(answer(request).then((data) => ({ status: 200, data }))) });
R.setTemplateSrv({
  getVariables: () => [], getAdhocFilters: () => [], containsTemplate: (text) => text?.includes('$'), updateTimeRange() {},
  replace: (text, vars, format) => S.sceneGraph.interpolate(vars?.__sceneObject?.value.valueOf() ?? window.scene, text, vars, format),
});
const settings = { id: 1, uid: 'prom', name: 'Prometheus', type: 'prometheus', access: 'proxy', isDefault: true, jsonData: {}, meta: { id: 'prometheus', metrics: true } };
const source = new PrometheusDatasource(settings);
R.setDataSourceSrv({ get: async () => source, getList: () => [settings], getInstanceSettings: () => settings });
R.setAppEvents(new D.EventBusSrv());
R.setRunRequest((ds, request, query = ds.query.bind(ds)) => from(query(request)).pipe(map((it) => (
  { state: it.error ? 'Error' : 'Done', series: it.data, error: it.error, errors: it.errors, request, timeRange: request.range }))));
D.locationUtil.initialize({ config: { appSubUrl: '' }, getTimeRangeForUrl: () => ({}), getVariablesUrlParams: () => ({}) });
