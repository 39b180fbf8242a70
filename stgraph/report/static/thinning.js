// Which of many points to draw.

/** For each time, the number of its run: a new one starts after a pause longer than `gap`, or if the clock goes back. */
export function runsOf(time, gap) {
  let run = 0;
  return Uint32Array.from(time, (now, place) => (run += now - time[place - 1] > gap || now < time[place - 1] ? 1 : 0));
}

/**
 * The places to draw between two times, with null where the line breaks. If they are many, the range is cut into
 * `slices`, and each keeps the lowest and the highest point of every column: min-max decimation, which loses no spike.
 */
export function thinned({ time, run }, columns, [from, to], slices) {
  const first = Math.max(time.findIndex((each) => each >= from) - 1, 0);
  const last = Math.min(time.findLastIndex((each) => each <= to) + 1, time.length - 1);
  const few = last - first < 4 * slices;
  const sliceOf = (place) => (few ? place : Math.floor(((time[place] - from) / (to - from)) * slices));
  const places = [];
  for (let start = first, stop = first; start <= last; start = stop) {
    while (stop <= last && sliceOf(stop) === sliceOf(start) && run?.[stop] === run?.[start]) stop++;
    if (start > first && run?.[start] !== run?.[start - 1]) places.push(null);
    const kept = new Set(columns.flatMap((values) => extremes(values, start, stop)));
    places.push(...(kept.size ? [...kept].sort((a, b) => a - b) : [start]));
  }
  return places;
}

function extremes(values, start, stop) {
  let low, high;
  for (let place = start; place < stop; place++) {
    if (!Number.isFinite(values[place])) continue;
    if (!(values[low] <= values[place])) low = place;
    if (!(values[high] >= values[place])) high = place;
  }
  return low === undefined ? [] : [low, high];
}
