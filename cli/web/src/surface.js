// A canvas that stays sharp and shows a range of time.
//
// There are three spaces: nanoseconds, CSS pixels (`x`, `y`) and device pixels. Painters work in CSS pixels,
// and `snap` puts an edge on a device pixel.

import { theme } from "./theme.js";

/** @import { Range } from "./types.js" */

export class Surface {
  width = 1;
  height = 1;
  /** Device pixels in a CSS pixel. */
  ratio = 1;
  #queued = false;
  #range;
  #paint;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {() => Range} range
   * @param {() => void} paint
   * @param {() => void} [resized]
   */
  constructor(canvas, range, paint, resized) {
    this.canvas = canvas;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.#range = range;
    this.#paint = paint;
    const measure = () => {
      if (!canvas.clientWidth) return;
      this.ratio = devicePixelRatio;
      this.width = canvas.clientWidth;
      this.height = canvas.clientHeight;
      canvas.width = Math.round(this.width * this.ratio);
      canvas.height = Math.round(this.height * this.ratio);
      resized?.();
      this.#draw();
    };
    // Moving the window to another screen changes the ratio but not the size.
    const watchRatio = () => matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", () => {
      measure();
      watchRatio();
    }, { once: true });
    new ResizeObserver(measure).observe(canvas);
    watchRatio();
  }

  /** Paints before the next screen refresh, once however often it is asked. */
  repaint = () => {
    if (this.#queued) return;
    this.#queued = true;
    requestAnimationFrame(() => {
      this.#queued = false;
      this.#draw();
    });
  };

  #draw() {
    this.pen.reset();
    this.pen.scale(this.ratio, this.ratio);
    this.pen.font = `11px ${theme.sans}`;
    this.pen.textBaseline = "middle";
    this.#paint();
  }

  get nsPerPixel() {
    const { from, to } = this.#range();
    return (to - from) / this.width;
  }

  /** @param {number} ns */
  xOf(ns) {
    return (ns - this.#range().from) / this.nsPerPixel;
  }

  /** @param {number} x */
  nsAt(x) {
    return this.#range().from + x * this.nsPerPixel;
  }

  /** @param {MouseEvent} event */
  pointOf(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /** @param {number} position */
  snap(position) {
    return Math.round(position * this.ratio) / this.ratio;
  }

  /**
   * Fills from `left` to `right`, and at least one device pixel, however far outside the canvas they lie.
   * @param {string | CanvasPattern} color
   * @param {number} left
   * @param {number} right
   * @param {number} top
   * @param {number} height
   */
  box(color, left, right, top, height) {
    if (right < 0 || left > this.width) return;
    const pixel = 1 / this.ratio;
    const start = this.snap(Math.min(Math.max(left, 0), this.width - pixel));
    const end = this.snap(Math.min(right, this.width));
    this.pen.fillStyle = color;
    this.pen.fillRect(start, this.snap(top), Math.max(end - start, pixel), Math.max(this.snap(height), pixel));
  }

  /**
   * @param {string} color
   * @param {string} text
   * @param {number} x
   * @param {number} y
   */
  text(color, text, x, y) {
    this.pen.fillStyle = color;
    this.pen.fillText(text, x, y);
  }
}
