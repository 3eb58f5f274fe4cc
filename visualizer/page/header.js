/** The header says which frame of which run is shown, and whether the run is still heard from. */

import { find, update, write } from "./dom.js";
import * as format from "./format.js";

/** @import { Frame, StatusReply } from "./api.js" */

/** A run is no longer called live when its newest step is this old. The visualizer reports at least so often. */
const QUIET_SECONDS = 5;

/** A run that follows another is marked as new for this long. */
const NEW_RUN_MS = 60_000;

const BADGES = {
  waiting: "Waiting",
  live: "Live",
  quiet: "Quiet",
  paused: "Paused",
  held: "Held",
  ended: "Ended",
  lost: "Lost",
};

export class Header {
  /** @type {StatusReply | undefined} */
  #status;
  #heardAt = 0;
  /** Why the visualizer cannot be reached. */
  #failure = "";
  #newRunAt = -Infinity;
  /** @type {Frame | undefined} */
  #frame;
  #isHeld = false;
  /** @type {WeakMap<Frame, number>} When the simulation ended each frame's step, by this browser's clock. */
  #endedAt = new WeakMap();

  constructor() {
    setInterval(() => this.#draw(), 250);
  }

  /** @param {StatusReply} status */
  hear(status) {
    this.#status = status;
    this.#heardAt = performance.now();
    this.#failure = "";
    if (status.frame && status.frameAge !== null)
      this.#endedAt.set(status.frame, this.#heardAt - 1000 * status.frameAge);
  }

  /** @param {string} reason */
  fail(reason) {
    this.#failure = `No answer from slabwire-view. Check that it runs, and that your ssh tunnel is up. (${reason})`;
    this.#draw();
  }

  markNewRun() {
    this.#newRunAt = performance.now();
  }

  /** @param {Frame | undefined} frame @param {boolean} isHeld */
  show(frame, isHeld) {
    this.#frame = frame;
    this.#isHeld = isHeld;
    this.#draw();
  }

  /** @returns {[keyof BADGES, string]} The badge, and the sentence that explains it. */
  #judge() {
    const { state, age } = this.#status ?? {};
    if (state?.phase === "ended") {
      return ["ended", "The simulation has ended. The page waits for its next run."];
    }
    if (this.#failure) return ["lost", this.#failure];
    if (state?.phase !== "live") return [state?.phase ?? "waiting", state?.detail ?? ""];
    if (this.#isHeld) return ["held", state.detail];
    if (state.isPaused) return ["paused", state.detail];
    const unheard = (performance.now() - this.#heardAt) / 1000;
    if ((age ?? 0) < QUIET_SECONDS && unheard < 2 * QUIET_SECONDS) return ["live", state.detail];
    return ["quiet", state.detail];
  }

  #draw() {
    const [badge, detail] = this.#judge();
    const frame = this.#frame;
    const now = performance.now();
    if (document.body.dataset.phase !== badge) document.body.dataset.phase = badge;
    write("#phase", BADGES[badge]);
    update(find("#detail", HTMLElement), { textContent: detail, hidden: !detail });
    update(find("#new-run", HTMLElement), { hidden: now > this.#newRunAt + NEW_RUN_MS });
    if (!this.#status) return;
    const { state, skipped, rate } = this.#status;
    const run = frame?.run ?? state.run;
    const endedAt = frame && this.#endedAt.get(frame);
    if (document.title !== `${state.source} – Slabwire`) document.title = `${state.source} – Slabwire`;
    write("#source", state.source);
    write("#run", run ? format.run(run) : "–");
    write("#step", frame ? String(frame.step) : "–");
    write("#time", frame?.date ?? (frame && frame.time !== null ? format.time(frame.time) : "–"));
    write("#age", endedAt === undefined ? "–" : format.duration((now - endedAt) / 1000));
    write("#skipped", String(skipped));
    write("#rate", format.rate(rate));
  }
}
