// Lays out the snapshot's memory so that a request writes to few pages. The host must restore each
// page that an instance wrote to, and that is much of what a small policy costs.

import type { QuickJs } from "./quickjs";
import type { Segment } from "./wasm/parse";

/** The C stack lies below this, and holds nothing between calls. */
const STACK_TOP = 1 << 20;
/** Growing memory is a system call, so a request starts with this much to spare. */
const SPARE_BYTES = 1 << 20;
/** The cycle collector writes to every object, so it waits until a request has taken this much. */
const BYTES_BEFORE_COLLECTING = 8 << 20;
const CLEARED_BLOCK = 8 << 10;
/** A shorter run of zeros does not end a data segment. */
const MIN_GAP = 256;

export function prepareHeap(engine: QuickJs): void {
  const { exports, runtime } = engine;
  exports.JS_RunGC(runtime);
  const allocated = Number(exports.qjs_get_allocated_size());
  exports.JS_SetGCThreshold(runtime, allocated + BYTES_BEFORE_COLLECTING);
  clearFreeMemory(engine);
  exports.free(exports.malloc(SPARE_BYTES));
}

/** Zeroes the large free blocks, so that the module does not carry their garbage. */
function clearFreeMemory(engine: QuickJs): void {
  const { malloc, free } = engine.exports;
  const size = engine.memory.length;
  const blocks: number[] = [];
  while (engine.memory.length === size) {
    const block = malloc(CLEARED_BLOCK);
    engine.memory.fill(0, block, block + CLEARED_BLOCK);
    blocks.push(block);
  }
  for (const block of blocks) free(block);
}

export function segmentsOf({ memory }: QuickJs): Segment[] {
  const gap = Buffer.alloc(MIN_GAP);
  const segments: Segment[] = [];
  let address = STACK_TOP;
  while (address < memory.length) {
    if (memory[address] === 0) {
      address++;
      continue;
    }
    const found = memory.indexOf(gap, address);
    const end = found < 0 ? memory.length : found;
    segments.push({ address, bytes: memory.subarray(address, end) });
    address = end;
  }
  return segments;
}
