// The times of a page's rows, in parts that each have their own: a fleet's machines, or runs.

import { runsOf } from "./thinning.js";

export class Clock {
  constructor({ time, gap, parts }) {
    Object.assign(this, { time, parts, run: runsOf(time, gap) });
  }

  partOf(row) {
    return this.parts.find(({ stop }) => row < stop) ?? this.parts.at(-1);
  }

  /** The times of two rows, kept within a part. */
  between(first, last, { start, stop }) {
    const ends = [first, last].map((row) => this.time[Math.min(Math.max(row, start), stop - 1)]);
    return [Math.min(...ends), Math.max(...ends)];
  }

  /** A close-up of two rows. Its margins end at a break, which would otherwise fill the chart. */
  around(first, last, margin) {
    const part = this.partOf(first), { run } = this;
    const from = Math.max(first - margin, run.indexOf(run[first])), to = Math.min(last + margin, run.lastIndexOf(run[last]));
    const [start, end] = this.between(from, to, part), edge = (end - start) / 50 || 60e3;
    return [start - edge, end + edge];
  }

  /** What `Trend.draw` takes, from a series of explorer.py and for one part. */
  content({ rows, lines, band, ...options }, { start, stop }) {
    const before = (row) => rows.findLastIndex((each) => each < row) + 1;
    const [from, to] = [before(start), before(stop)], cut = (values) => values.subarray(from, to);
    const series = {
      time: cut(rows).map((row) => this.time[row]),
      run: cut(rows).map((row) => this.run[row]),
      lines: lines.map(({ values, codes, texts, ...line }) => (
        { ...line, values: cut(values), notes: codes && Array.from(cut(codes), (code) => texts[code]) }
      )),
      band: band && { ...band, lower: cut(band.lower), upper: cut(band.upper) },
    };
    return { ...options, series: [series] };
  }

  spans(spans, part) {
    const inside = ([first]) => first >= part.start && first < part.stop;
    return spans.map((each) => ({ ...each, periods: each.periods.filter(inside).map((rows) => this.between(...rows, part)) }));
  }
}
