// Reads what packing.py wrote.

/** The content of a JSON script element, with each packed array turned into numbers. */
export async function read(script) {
  const pending = [];
  const content = JSON.parse(script.textContent, function (key, value) {
    if (value?.bytes) pending.push(unpack(value).then((numbers) => (this[key] = numbers)));
    return value;
  });
  await Promise.all(pending);
  return content;
}

async function unpack({ bytes, decimals, summed }) {
  const text = atob(bytes), deflated = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) deflated[place] = text.charCodeAt(place);
  const stream = new Response(deflated).body.pipeThrough(new DecompressionStream("deflate"));
  const shuffled = new Uint8Array(await new Response(stream).arrayBuffer());
  const numbers = new Float64Array(shuffled.length / 8), ordered = new Uint8Array(numbers.buffer), scale = 10 ** decimals;
  for (let place = 0; place < numbers.length; place++) {
    for (let byte = 0; byte < 8; byte++) ordered[8 * place + byte] = shuffled[byte * numbers.length + place];
    numbers[place] = numbers[place] / scale + (summed && place ? numbers[place - 1] : 0);
  }
  return numbers;
}
