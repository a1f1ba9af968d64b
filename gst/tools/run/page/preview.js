// SPDX-License-Identifier: LGPL-2.1-or-later
// Draws the thumbnails of /frame, as a picture or as a waterfall. A hole is NaN.

const RAMP = [[11, 14, 42], [47, 63, 143], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const HOLE = [255, 40, 80];
const WATERFALL_ROWS = 300;
const PALETTE = Array.from({length: 256}, (_, level) => {
  const place = level / 256 * (RAMP.length - 1), below = Math.floor(place);
  return RAMP[below].map((part, i) => part + (RAMP[below + 1][i] - part) * (place - below));
});

let waterfall = [], waterfallKey;

// Transforms in place. The length is a power of two.
function fft(real, imaginary) {
  const size = real.length;
  if (size < 2) return;
  const [even, odd] = [0, 1].map(start =>
    [real, imaginary].map(part => part.filter((_, i) => i % 2 === start)));
  fft(...even);
  fft(...odd);
  for (let k = 0; k < size / 2; k++) {
    const cos = Math.cos(2 * Math.PI * k / size), sin = -Math.sin(2 * Math.PI * k / size);
    const x = odd[0][k] * cos - odd[1][k] * sin, y = odd[0][k] * sin + odd[1][k] * cos;
    [real[k], real[k + size / 2]] = [even[0][k] + x, even[0][k] - x];
    [imaginary[k], imaginary[k + size / 2]] = [even[1][k] + y, even[1][k] - y];
  }
}

// The power of I/Q pairs under a Hann window, lowest frequency first.
function findPower(pairs, isComplex) {
  const size = pairs.length / 2;
  const [real, imaginary] = [0, 1].map(part => Array.from({length: size}, (_, i) =>
    pairs[2 * i + part] * (1 - Math.cos(2 * Math.PI * i / size)) / size));
  fft(real, imaginary);
  const power = real.map((x, i) => x * x + imaginary[i] ** 2), half = Math.ceil(size / 2);
  return isComplex ? [...power.slice(half), ...power.slice(0, half)] : power.slice(0, half);
}

// The colours leave out the extremes, so that one hot pixel does not darken the rest.
function findRange(rows) {
  const width = rows[0].length, count = rows.length * width;
  const some = Float32Array.from({length: Math.min(count, 20000)}, (_, i) => {
    const place = i * 104729 % count;
    return rows[Math.floor(place / width)][place % width];
  }).filter(Number.isFinite).sort();
  return [0.02, 0.999].map(share => some[Math.floor(some.length * share)] || 0);
}

function paint(canvas, rows, height) {
  const [low, high] = findRange(rows), scale = 255 / (high - low || 1);
  const image = new ImageData(rows[0].length, height);
  let at = 0;
  for (const row of rows)
    for (const value of row) {
      const level = Math.min(Math.max(Math.round((value - low) * scale), 0), 255);
      image.data.set(PALETTE[level] || HOLE, at);
      image.data[at + 3] = 255;
      at += 4;
    }
  [canvas.width, canvas.height] = [image.width, image.height];
  canvas.getContext("2d").putImageData(image, 0, 0);
  return [low, high];
}

// Returns the values of the darkest and the brightest colour.
export function draw(canvas, element, frame, values) {
  const size = values.length / frame.rows;
  const rows = Array.from({length: frame.rows}, (_, i) => values.subarray(i * size, (i + 1) * size));
  canvas.classList.toggle("still", frame.kind === "picture");
  canvas.style.setProperty("--aspect", frame.aspect);
  if (frame.kind === "picture") return paint(canvas, rows, rows.length);
  const key = [element, frame.kind, frame.columns, frame.complex, frame.rate, frame.frequency].join();
  const added = rows.map(row => frame.kind === "signal" ? findPower(row, frame.complex) : row)
    .map(power => power.map(bin => 10 * Math.log10(bin)));
  waterfall = [...(key === waterfallKey ? waterfall : []), ...added].slice(-WATERFALL_ROWS);
  waterfallKey = key;
  return paint(canvas, waterfall, WATERFALL_ROWS);
}

// The frequencies at the left and the right edge of a waterfall, or nothing if they are unknown.
export function findBand({kind, complex, rate, frequency, bandwidth, span}) {
  if (span) return [frequency - bandwidth / 2, frequency - bandwidth / 2 + span];
  if (kind === "picture" || !rate) return null;
  return kind === "signal" && !complex ? [0, rate / 2] : [frequency - rate / 2, frequency + rate / 2];
}
