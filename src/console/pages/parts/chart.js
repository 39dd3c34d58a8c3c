/** Charts of queue_chart(), drawn by Chart.js in the colours that the style sheet gives their legends. */
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { library } from '../core/library.js';
import { SELDOM, read } from '../core/live.js';
import { theme } from '../core/theme.js';
import { card, empty, when } from './frame.js';

/**
 * @typedef {'enqueued' | 'done' | 'failed' | 'ready' | 'scheduled' | 'retrying' | 'dead'
 *   | `${'wait' | 'run'}_p${50 | 95 | 99}`} Figure
 * @typedef {{ at: string, period: number } & Record<Figure, number | null>} Point
 * @typedef {[label: string, figure: Figure, tone: import('./labels.js').Tone]} Series
 * @typedef {{ title: string, series: Series[], show: (value: number) => string, perSecond?: boolean, filled?: boolean }} Kind
 * @typedef {typeof import('chart.js').Chart} Library
 */

/**
 * @param {string} title
 * @param {'wait' | 'run'} of
 * @returns {Kind}
 */
function percentiles(title, of) {
  return {
    title,
    show: format.duration,
    series: [
      ['Median', `${of}_p50`, 'info'],
      ['95%', `${of}_p95`, 'violet'],
      ['99%', `${of}_p99`, 'warn'],
    ],
  };
}

/** @satisfies {Record<string, Kind>} */
const KINDS = {
  throughput: {
    title: 'Jobs a second',
    show: format.compact,
    perSecond: true,
    filled: true,
    series: [
      ['Done', 'done', 'good'],
      ['Failed', 'failed', 'bad'],
      ['Enqueued', 'enqueued', 'neutral'],
    ],
  },
  backlog: {
    title: 'Backlog',
    show: format.compact,
    filled: true,
    series: [
      ['Ready', 'ready', 'info'],
      ['Retrying', 'retrying', 'warn'],
      ['Dead', 'dead', 'bad'],
      ['Scheduled', 'scheduled', 'neutral'],
    ],
  },
  wait: percentiles('Wait before starting', 'wait'),
  run: percentiles('Run time', 'run'),
};

const MINUTE = 60000;
const TICK_MINUTES = [1, 5, 15, 30, 60, 120, 360, 720, 1440, 2880, 10080];

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const day = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

/** @type {Map<HTMLCanvasElement, { chart: import('chart.js').Chart, points: Point[], theme: string }>} */
const plotted = new Map();

/**
 * Ticks at round local times.
 *
 * @param {number} from
 * @param {number} to
 * @param {number} most
 */
function timeTicks(from, to, most) {
  const step =
    (TICK_MINUTES.find((minutes) => (to - from) / (minutes * MINUTE) <= most) ?? 14400) * MINUTE;
  const offset = new Date(to).getTimezoneOffset() * MINUTE;
  const ticks = [];

  for (let value = Math.ceil((from - offset) / step) * step + offset; value <= to; value += step)
    ticks.push({ value });
  return ticks;
}

/**
 * @param {Kind} kind
 * @param {Point} point
 * @param {Figure} figure
 */
function valueOf(kind, point, figure) {
  const value = point[figure];

  return value !== null && kind.perSecond ? value / point.period : value;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Kind} kind
 * @param {Point[]} points
 * @returns {import('chart.js').ChartConfiguration<'line', (number | null)[], number>}
 */
function configuration(canvas, kind, points) {
  const { color, borderColor, fontFamily } = getComputedStyle(canvas);
  const swatches = [...(canvas.closest('.card')?.querySelectorAll('.legend i') ?? [])];
  const times = points.map((point) => Date.parse(point.at) + point.period * 1000);
  const [from = 0, to = 0] = [times[0], times.at(-1)];
  const ticks = { color, font: { family: fontFamily, size: 11 } };

  const datasets = kind.series.map(([label, figure, tone], i) => {
    const line = getComputedStyle(swatches[i] ?? canvas).backgroundColor;
    const data = points.map((point) => valueOf(kind, point, figure));

    return {
      label,
      data,
      borderColor: line,
      borderWidth: tone === 'neutral' ? 1.25 : 2,
      borderDash: tone === 'neutral' ? [4, 3] : [],
      backgroundColor: line.replace('rgb(', 'rgba(').replace(')', ', 0.1)'),
      fill: Boolean(kind.filled) && tone !== 'neutral',
      pointBackgroundColor: line,
      // A value between two gaps has no line to be seen by.
      pointRadius: data.map((_, n) => ((data[n - 1] ?? data[n + 1] ?? null) === null ? 2 : 0)),
    };
  });

  return {
    type: 'line',
    data: { labels: times, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: 'index', intersect: false },
      elements: { line: { cubicInterpolationMode: 'monotone' } },
      plugins: {
        legend: { display: false },
        tooltip: {
          callbacks: {
            title: ([item]) => format.local(new Date(item?.parsed.x ?? to).toISOString()),
            label: (item) => ` ${item.dataset.label}: ${kind.show(item.parsed.y)}`,
          },
        },
      },
      scales: {
        x: {
          type: 'linear',
          min: from,
          max: to,
          grid: { display: false, borderColor },
          afterBuildTicks: (axis) => (axis.ticks = timeTicks(from, to, axis.chart.width / 75)),
          ticks: {
            ...ticks,
            maxRotation: 0,
            callback: (time) => (to - from > 2880 * MINUTE ? day : clock).format(Number(time)),
          },
        },
        y: {
          beginAtZero: true,
          grid: { color: borderColor, drawBorder: false, drawTicks: false },
          ticks: {
            ...ticks,
            padding: 8,
            maxTicksLimit: 5,
            callback: (value) => kind.show(Number(value)),
          },
        },
      },
    },
  };
}

/**
 * @param {Library} Chart
 * @param {HTMLCanvasElement} canvas
 * @param {Kind} kind
 * @param {Point[]} points
 */
function plot(Chart, canvas, kind, points) {
  const before = plotted.get(canvas);

  if (before?.points === points && before.theme === theme()) return;
  for (const [other, { chart }] of plotted) {
    if (other !== canvas && other.isConnected) continue;
    chart.destroy();
    plotted.delete(other);
  }

  const chart = /** @type {import('chart.js').Chart} */ (
    new Chart(canvas, configuration(canvas, kind, points))
  );

  plotted.set(canvas, { chart, points, theme: theme() });
}

/**
 * The chart in words, for those who cannot see it.
 *
 * @param {Kind} kind
 * @param {Point[]} points
 */
function summary(kind, points) {
  const sentences = kind.series.map(([label, figure]) => {
    const values = points.flatMap((point) => valueOf(kind, point, figure) ?? []);

    return `${label}: last ${kind.show(values.at(-1) ?? 0)}, highest ${kind.show(Math.max(0, ...values))}.`;
  });

  return `${kind.title}. ${sentences.join(' ')}`;
}

/**
 * @param {keyof typeof KINDS} name
 * @param {number} hours
 * @param {string} [queue] left out, all queues together
 */
export function chartCard(name, hours, queue) {
  /** @type {Kind} */
  const kind = KINDS[name];
  /** @type {import('../core/live.js').Source<Point[]>} */
  const history = read('chart', { queue, hours }, SELDOM);
  /** @type {import('../core/live.js').Source<Library>} */
  const chartJs = library('chart.js', 'Chart', 'libjs-chart.js');

  const body = when(history, (points) =>
    points.some((point) => kind.series.some(([, figure]) => point[figure]))
      ? when(chartJs, (Chart) =>
          h(
            'div.plot',
            h('canvas', {
              role: 'img',
              'aria-label': summary(kind, points),
              after: (/** @type {HTMLCanvasElement} */ canvas) => plot(Chart, canvas, kind, points),
            }),
          ),
        )
      : empty(
          'activity',
          'Nothing recorded in this time',
          'A minute appears here once it has ended.',
        ),
  );

  return card(
    kind.title,
    h('div.chart', body),
    h(
      'ul.legend',
      kind.series.map(([label, , tone]) => h('li', h('i', { class: tone }), label)),
    ),
  );
}
