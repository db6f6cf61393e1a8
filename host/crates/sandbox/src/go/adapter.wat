;; The calls of WASI 0.1 that Go's runtime makes, in terms of WASI 0.2.
;;
;; The standard adapter keeps state, which it allocates in each instance by calling back into Go,
;; and Go cannot be entered while it reads the clock. This one has no state. Where a call needs a
;; few bytes for its result, it takes those at 8192, below Go's data.

(import "env" "memory" (memory 0))
(import "wasi:cli/stderr@0.2.0" "get-stderr" (func $stderr (result i32)))
(import "wasi:io/streams@0.2.0" "[method]output-stream.blocking-write-and-flush"
  (func $write (param i32 i32 i32 i32)))
(import "wasi:io/streams@0.2.0" "[resource-drop]output-stream" (func $close (param i32)))
(import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))
(import "wasi:io/poll@0.2.0" "[resource-drop]pollable" (func $cancel (param i32)))
(import "wasi:clocks/monotonic-clock@0.2.0" "now" (func $monotonic (result i64)))
(import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration"
  (func $alarm (param i64) (result i32)))
(import "wasi:clocks/wall-clock@0.2.0" "now" (func $wall (param i32)))
(import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))

;; Clock 0 is the wall clock. The monotonic one goes on from where it stood at the snapshot.
(func (export "clock_time_get") (param $clock i32) (param i64) (param $time i32) (result i32)
  (if (local.get $clock)
    (then
      (i64.store (local.get $time) (i64.add (call $monotonic) (i64.const SNAPSHOT_NANOSECONDS))))
    (else
      (call $wall (i32.const 8192))
      (i64.store (local.get $time)
        (i64.add
          (i64.mul (i64.load (i32.const 8192)) (i64.const 1_000_000_000))
          (i64.load32_u (i32.const 8200))))))
  (i32.const 0))

(func (export "random_get") (param $at i32) (param $left i32) (result i32)
  (local $bits i64)
  (local $unused i32)
  (loop $bytes
    (if (local.get $left)
      (then
        (if (i32.eqz (local.get $unused))
          (then
            (local.set $bits (call $random))
            (local.set $unused (i32.const 8))))
        (i64.store8 (local.get $at) (local.get $bits))
        (local.set $bits (i64.shr_u (local.get $bits) (i64.const 8)))
        (local.set $unused (i32.sub (local.get $unused) (i32.const 1)))
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (br $bytes))))
  (i32.const 0))

;; Only standard output and error can be open, and the host logs both alike. Go passes one buffer,
;; and the stream takes 4096 bytes at a time.
(func (export "fd_write") (param i32) (param $buffer i32) (param i32) (param $written i32)
  (result i32)
  (local $stream i32)
  (local $at i32)
  (local $left i32)
  (local $length i32)
  (local.set $stream (call $stderr))
  (local.set $at (i32.load (local.get $buffer)))
  (local.set $left (i32.load offset=4 (local.get $buffer)))
  (i32.store (local.get $written) (local.get $left))
  (loop $chunks
    (local.set $length
      (select (local.get $left) (i32.const 4096) (i32.lt_u (local.get $left) (i32.const 4096))))
    (call $write (local.get $stream) (local.get $at) (local.get $length) (i32.const 8192))
    (local.set $at (i32.add (local.get $at) (local.get $length)))
    (br_if $chunks (local.tee $left (i32.sub (local.get $left) (local.get $length)))))
  (call $close (local.get $stream))
  (i32.const 0))

;; With no files or sockets, the only subscription is a timeout. Go does not read its event.
(func (export "poll_oneoff") (param $subscription i32) (param i32 i32) (param $events i32)
  (result i32)
  (local $pollable i32)
  (local.set $pollable (call $alarm (i64.load offset=24 (local.get $subscription))))
  (call $block (local.get $pollable))
  (call $cancel (local.get $pollable))
  (i32.store (local.get $events) (i32.const 0))
  (i32.const 0))

(func (export "sched_yield") (result i32)
  (i32.const 0))

(func (export "proc_exit") (param i32)
  (unreachable))
