// Draws the dashboard that the URL names, such as /d/portwatch-node?var-node=node-a, with Grafana's scenes.
import React from 'react';
import { createRoot } from 'react-dom/client';
import { BrowserRouter } from 'react-router-dom';
import { LocationServiceProvider, locationService } from '@grafana/runtime';
import * as UI from '@grafana/ui';
import * as S from '@grafana/scenes';
import { initPluginTranslations } from '@grafana/i18n';
import { knowsTransformation, theme } from './grafana.js';
import { knowsPanel } from './panels.jsx';
import { seen } from './seen.js';

const url = new URLSearchParams(location.search);

function variable({ type, name, label, query, current, hide, ...it }) {
  const value = current?.value ?? '', common = { name, label, hide, value, text: value };
  if (type === 'datasource') return new S.DataSourceVariable({ ...common, pluginId: query });
  if (type === 'textbox') return new S.TextBoxVariable(common);
  if (type !== 'query') seen.faults.push(`the variable type ${type} is not known here`);
  const { datasource, refresh, sort, regex = '', includeAll, allValue } = it;
  return new S.QueryVariable({ ...common, query, datasource, refresh, sort, regex, includeAll, allValue, isMulti: it.multi, defaultToAll: includeAll });
}

function isKnown({ type, title, transformations = [] }) {
  const unknown = [...(knowsPanel(type) ? [] : [type]), ...transformations.map((it) => it.id).filter((id) => !knowsTransformation(id))];
  seen.faults.push(...unknown.map((it) => `${title}: ${it} is not known here`));
  return !unknown.length;
}

function item({ gridPos: { x, y, w, h }, id, type, title, description, options, fieldConfig, datasource, targets, interval, transformations = [] }) {
  const queries = new S.SceneQueryRunner({ datasource, queries: targets, minInterval: interval, maxDataPointsFromWidth: true });
  const $data = new S.SceneDataTransformer({ transformations, $data: queries });
  return new S.SceneGridItem({ x, y, width: w, height: h, body: new S.VizPanel({ key: `panel-${id}`, pluginId: type, title, description, options, fieldConfig, $data }) });
}

await initPluginTranslations('page', []);
const dashboard = await (await fetch(`/dashboard/${location.pathname.split('/').pop()}`)).json();
const alone = dashboard.panels.find((it) => it.id === +url.get('viewPanel'));
const panels = (alone ? [{ ...alone, gridPos: { x: 0, y: 0, w: 24, h: 20 } }] : dashboard.panels).filter(isKnown);
const scene = (window.scene = new S.EmbeddedScene({
  $timeRange: new S.SceneTimeRange({ ...dashboard.time, timeZone: 'utc' }),
  $variables: new S.SceneVariableSet({ variables: dashboard.templating.list.map(variable) }),
  controls: [new S.VariableValueSelectors({}), new S.SceneControlsSpacer(), new S.SceneTimePicker({})],
  body: new S.SceneGridLayout({ isLazy: false, children: panels.map(item) }),
}));
seen.expected = panels.length;
seen.variables = () => Object.fromEntries(scene.state.$variables.state.variables.map(({ state }) => (
  [state.name, { error: state.error, options: state.options?.map((it) => it.value) }])));

createRoot(document.getElementById('root')).render(
  <BrowserRouter><UI.ThemeContext.Provider value={theme}><UI.GlobalStyles /><UI.PortalContainer />
    <LocationServiceProvider service={locationService}><S.UrlSyncContextProvider scene={scene}>
      <div style={{ padding: 16, display: 'flex', flexDirection: 'column', minHeight: '100vh' }}><h4>{dashboard.title}</h4><scene.Component model={scene} /></div>
    </S.UrlSyncContextProvider></LocationServiceProvider>
  </UI.ThemeContext.Provider></BrowserRouter>);
