// A plot of a whole thread numbers the steps of its other runs as playground/analysis/threads.py does.

const RUN_STRIDE = 1_000_000;

/** The place of a step's run in the thread, from 1, or 0 for the open run; and the step's number there. */
export const splitStep = (number) => [Math.floor(number / RUN_STRIDE), number % RUN_STRIDE];

export const stepLabel = (number) => splitStep(number).filter(Boolean).join(":");
