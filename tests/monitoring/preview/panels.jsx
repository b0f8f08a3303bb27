// Grafana's panels are not on npm. Three of these wrap the components that its own do. The timeline is drawn here.
import React from 'react';
import * as D from '@grafana/data';
import * as R from '@grafana/runtime';
import * as UI from '@grafana/ui';
import { TableNG } from '@grafana/ui/unstable';
import { None, any, theme } from './grafana.js';
import { seen } from './seen.js';

const isEmpty = (props) => props.data.series.every((frame) => !frame.length);
const words = (props) => props.fieldConfig.defaults.noValue ?? 'No data';
const NoData = (props) => (
  <div style={{ display: 'grid', placeItems: 'center', height: '100%', fontSize: 18, color: theme.colors.text.secondary }}>{words(props)}</div>);
const text = (field, row) => D.formattedValueToString(field.display(field.values[row]));

function note(props, shown) {
  if (!['Done', 'Error'].includes(props.data.state)) return;
  const isDrawn = !props.data.error && !isEmpty(props);
  seen.panels[props.replaceVariables(props.title)] = { error: props.data.error?.message, hasData: isDrawn, ...shown(isDrawn) };
}

function Table(props) {
  const [frame] = props.data.series;
  note(props, (hasData) => {
    if (!hasData) return { text: words(props), rows: [] };
    const shown = frame.fields.filter((field) => !field.config.custom?.hideFrom?.viz);
    const byTitle = (value) => Array.from({ length: frame.length }, (_, row) => (
      Object.fromEntries(shown.map((field) => [D.getFieldDisplayName(field, frame), value(field, row)]))));
    return { rows: byTitle(text), links: byTitle((field, row) => field.getLinks?.({ valueRowIndex: row })[0]?.href) };
  });
  if (isEmpty(props)) return <NoData {...props} />;
  D.cacheFieldDisplayNames(props.data.series);
  const { width, height, fieldConfig, options } = props;
  return <TableNG data={frame} {...{ width, height, fieldConfig }} sortBy={options.sortBy} cellHeight={options.cellHeight ?? 'sm'} resizable />;
}

function Stat(props) {
  const [{ display }] = D.getFieldDisplayValues({ ...props, reduceOptions: props.options.reduceOptions, theme, data: props.data.series });
  const isName = props.options.textMode === 'name';
  const colours = ['green', 'red', 'orange', 'yellow'];
  note(props, () => ({
    isTile: true,
    text: isName ? display.title : D.formattedValueToString(display),
    colour: colours.find((name) => theme.visualization.getColorByName(name) === display.color),
  }));
  return <UI.BigValue {...props.options} theme={theme} width={props.width} height={props.height} value={display} count={1} textMode={isName ? 'name' : 'value'} />;
}

const nameOf = (frame) => D.getFieldDisplayName(frame.fields[1], frame);

function Graph(props) {
  note(props, (hasData) => ({ series: hasData ? props.data.series.filter((it) => it.length).map(nameOf) : [] }));
  if (isEmpty(props)) return <NoData {...props} />;
  const { timeRange, width, height } = props;
  const frames = props.data.series.filter((it) => it.length).map((frame) => (
    D.applyNullInsertThreshold({ frame, refFieldPseudoMin: +timeRange.from, refFieldPseudoMax: +timeRange.to })));
  return <UI.TimeSeries {...{ frames, width, height, timeRange }} structureRev={props.data.structureRev} timeZone="utc" legend={props.options.legend} />;
}

// Each run of equal values with no gap, as [start, end, value].
function spans({ fields: [time, value] }) {
  const all = [];
  time.values.forEach((start, index) => {
    const last = all.at(-1), end = start + time.config.interval;
    if (last?.[1] === start && last[2] === value.values[index]) last[1] = end;
    else all.push([start, end, value.values[index]]);
  });
  return all;
}

// As on any of Grafana's axes, the names get at most 40% of the width.
function Timeline(props) {
  const frames = props.data.series.filter((it) => it.length);
  const [from, to] = [+props.timeRange.from, +props.timeRange.to];
  note(props, () => ({ lines: frames.map((frame) => ({ name: nameOf(frame), spans: spans(frame).length, isOpen: spans(frame).at(-1)[1] >= to })) }));
  if (isEmpty(props)) return <NoData {...props} />;
  const share = (time) => `${(100 * (Math.min(Math.max(time, from), to) - from)) / (to - from)}%`;
  const page = frames.slice(0, props.options.perPage);
  const small = { fontSize: 12, whiteSpace: 'nowrap' };
  return (
    <div style={{ display: 'grid', height: props.height, gridTemplateColumns: 'fit-content(40%) 1fr', gridTemplateRows: `repeat(${page.length}, 1fr) 18px`, columnGap: 8 }}>
      {page.flatMap((frame) => [
        <div style={{ ...small, display: 'flex', alignItems: 'center', justifyContent: 'flex-end', overflow: 'hidden' }}>{nameOf(frame)}</div>,
        <div style={{ position: 'relative', minHeight: 0 }}>{spans(frame).map(([start, end, value]) => (
          <div style={{ position: 'absolute', top: '10%', height: '80%', left: share(start), right: `calc(100% - ${share(end)})`,
            opacity: 0.8, background: frame.fields[1].display(value).color }} />))}</div>])}
      <div style={{ ...small, textAlign: 'right' }}>{frames.length > page.length ? `Page 1 of ${Math.ceil(frames.length / page.length)}` : ''}</div>
      <div style={{ ...small, display: 'flex', justifyContent: 'space-between' }}>
        {[0, 1, 2, 3, 4].map((part) => <span>{new Date(from + ((to - from) * part) / 4).toISOString().slice(11, 16)}</span>)}
      </div>
    </div>);
}

// `custom` has the defaults of the panel's own field options.
function plugin(id, view, custom, config = {}) {
  const useCustomConfig = (builder) => Object.entries(custom).forEach(([path, defaultValue]) => builder.addCustomEditor(
    { id: path, path, name: path, defaultValue, editor: None, override: None, process: D.identityOverrideProcessor, shouldApply: any }));
  return Object.assign(new D.PanelPlugin(view).useFieldConfig({ ...config, useCustomConfig }), { meta: { id, info: { version: '13.2.3' } } });
}

const plugins = {
  table: plugin('table', Table, { align: 'auto', cellOptions: { type: 'auto' }, filterable: false, width: undefined, minWidth: undefined, wrapText: undefined, 'hideFrom.viz': undefined }),
  stat: plugin('stat', Stat, {}).setNoPadding(),
  timeseries: plugin('timeseries', Graph, { drawStyle: 'line', lineWidth: 1, lineInterpolation: 'linear', fillOpacity: 0, showPoints: 'auto', pointSize: 5 },
    { standardOptions: { color: { defaultValue: { mode: 'palette-classic' } } } }),
  'state-timeline': plugin('state-timeline', Timeline, { fillOpacity: 70, lineWidth: 0 }),
};
export const knowsPanel = (type) => type in plugins;
R.setPluginImportUtils({ getPanelPluginFromCache: (id) => plugins[id], importPanelPlugin: async (id) => plugins[id] });
