// Any sensor at any time: an overview that stays whole, above charts that zoom together. A series is unpacked when chosen.

import { Clock } from "./clock.js";
import { byId, html } from "./dom.js";
import { clockTime, isoText } from "./format.js";
import { choicesOf, follow, onLink } from "./links.js";
import { discard } from "./plot.js";
import { Trend } from "./trend.js";
import { read } from "./unpack.js";

const HEIGHTS = { overview: 180, alone: 340, several: 210 };
const NEAR = 0.01; // of the overview's width: how far from a span a click may land

export class Explorer {
  static async start(element) {
    const explorer = new Explorer(element, await read(element.querySelector("script")));
    onLink(element.id, (choices) => explorer.open(choices));
    await explorer.open(choicesOf(explorer.content.start));
  }

  constructor(element, content) {
    Object.assign(this, { element, content, clock: new Clock(content), form: element.querySelector("form") });
    const { part, series, from, to, earlier, later, wider, all } = this.form.elements;
    const moved = (left, right) => () => {
      const [first, last] = this.range ?? this.whole;
      this.zoom([first + left * (last - first), last + right * (last - first)]);
    };
    part.onchange = () => this.show({ part: content.parts[part.selectedIndex], range: null, marked: null });
    series.onchange = () => this.show({ chosen: [series.selectedIndex] });
    from.onchange = to.onchange = () => {
      const range = from.value && to.value && [from.value, to.value].map(clockTime);
      if (range && range[0] < range[1]) this.zoom(range, false);
    };
    earlier.onclick = moved(-0.8, -0.8);
    later.onclick = moved(0.8, 0.8);
    wider.onclick = moved(-1, 1);
    all.onclick = () => this.zoom(null);
    this.form.onsubmit = (event) => event.preventDefault();
  }

  get whole() {
    return this.clock.between(this.part.start, this.part.stop, this.part);
  }

  /** Follows a link of `view` in explorer.py. */
  open(choices) {
    const chosen = choices.has("series") ? choices.getAll("series").map(Number) : this.chosen ?? [0];
    const named = this.content.parts[choices.get("part")] ?? this.part ?? this.content.parts[0];
    if (!choices.has("first")) return this.show({ chosen, part: named, range: null, marked: null });
    const [first, last] = ["first", "last"].map((end) => Number(choices.get(end)));
    const part = this.clock.partOf(first), margin = Math.max(this.content.margin, Math.round((last - first) / 4));
    const range = this.clock.around(first, last, margin);
    return this.show({ chosen, part, range, marked: this.clock.between(first, last, part) });
  }

  async show(change) {
    const { chosen, part } = Object.assign(this, change);
    const series = await Promise.all(chosen.map((place) => read(byId(`${this.element.id}-${place}`))));
    if (chosen !== this.chosen) return; // the reader has chosen again meanwhile
    this.form.elements.series.selectedIndex = chosen[0];
    this.form.elements.part.selectedIndex = this.content.parts.indexOf(part);
    this.element.querySelectorAll(".js-plotly-plot").forEach(discard);
    const shown = [...series, ...this.content.pinned], overview = series[0].overview ?? this.content.overview;
    const onClick = (time) => this.lookAt(time);
    [this.overview] = this.charts(".overview", overview ? [overview] : [], { height: HEIGHTS.overview, onClick });
    this.trends = this.charts(".trends", shown, { height: shown.length > 2 ? HEIGHTS.several : HEIGHTS.alone / shown.length + 30 });
    const thinned = series[0].thinned;
    this.element.querySelector(".thinned").textContent = thinned
      ? `To keep the page small, it holds the highest and the lowest of each ${thinned} rows, and every row around what the tables list for this sensor.`
      : "";
    this.zoom(this.range);
  }

  charts(selector, series, options) {
    const holder = this.element.querySelector(selector);
    holder.replaceChildren(...series.map(({ title }) => html("figure", {}, html("figcaption", {}, html("b", {}, title)), html("div"))));
    return series.map((each, place) => ({
      trend: new Trend(holder.children[place].lastChild, { ...options, onRange: (range) => this.zoom(range) }),
      content: this.clock.content(each, this.part),
    }));
  }

  /** While the reader types a time, the fields are left alone. */
  zoom(range, fillFields = true) {
    this.range = range;
    const spans = this.clock.spans(this.content.spans, this.part), whole = this.whole[0] < this.whole[1] ? this.whole : null;
    const marking = (name, tone, period) => (period ? [{ name, tone, periods: [period] }] : []);
    this.overview?.trend.draw({ ...this.overview.content, spans: [...spans, ...marking("shown below", "ink", range)] }, whole);
    for (const { trend, content } of this.trends) {
      trend.draw({ ...content, spans: [...spans, ...marking("chosen", "violet", this.marked)] }, range ?? whole);
    }
    const { from, to } = this.form.elements;
    if (fillFields) [from.value, to.value] = (range ?? this.whole).map((time) => isoText(time).slice(0, 19));
  }

  /** A click on the overview opens the span that lies there, or else closes in on the time. */
  lookAt(time) {
    const reach = NEAR * (this.whole[1] - this.whole[0]), { start, stop } = this.part;
    const near = ([first, last]) => first >= start && first < stop && time >= this.clock.time[first] - reach && time <= this.clock.time[last] + reach;
    const [link] = this.content.spans.flatMap(({ periods, links }) => links.filter((_, place) => near(periods[place])));
    if (link) follow(link);
    else this.zoom([time - 2 * reach, time + 2 * reach]);
  }
}
