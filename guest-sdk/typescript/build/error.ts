/** A fault in the author's project, whose message says all there is to say. */
export class BuildError extends Error {}
