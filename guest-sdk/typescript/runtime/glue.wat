;; Joins QuickJS to the component ABI. It moves integers, text and JSON between memory and
;; JavaScript, and abi.ts lays out the records.
;;
;; build/link.ts resolves the imports from "engine" with QuickJS's exports, and QuickJS's imports
;; with the exports named "engine:…". Each export named "js:…" becomes a method of `engine`.
;;
;; A JavaScript value is an i64. Its upper half is a tag: 0 for an integer, 1 for a boolean, 3 for
;; undefined and 6 for a pending exception.
(module
  (import "engine" "memory" (memory 0))
  (import "engine" "__stack_pointer" (global $stack (mut i32)))
  (import "engine" "calloc" (func $calloc (param i32 i32) (result i32)))
  (import "engine" "realloc" (func $realloc (param i32 i32) (result i32)))
  (import "engine" "free" (func $free (param i32)))
  (import "engine" "memcmp" (func $memcmp (param i32 i32 i32) (result i32)))
  (import "engine" "js_free" (func $js_free (param i32 i32)))
  (import "engine" "qjs_free_value" (func $free_box (param i32)))
  (import "engine" "JS_Call" (func $JS_Call (param i32 i64 i64 i32 i32) (result i64)))
  (import "engine" "JS_ExecutePendingJob" (func $JS_ExecutePendingJob (param i32 i32) (result i32)))
  (import "engine" "JS_FreeCString" (func $JS_FreeCString (param i32 i32)))
  (import "engine" "JS_FreeValue" (func $JS_FreeValue (param i32 i64)))
  (import "engine" "JS_GetException" (func $JS_GetException (param i32) (result i64)))
  (import "engine" "JS_GetRuntime" (func $JS_GetRuntime (param i32) (result i32)))
  (import "engine" "JS_NewStringLen" (func $JS_NewStringLen (param i32 i32 i32) (result i64)))
  (import "engine" "JS_ParseJSON" (func $JS_ParseJSON (param i32 i32 i32 i32) (result i64)))
  (import "engine" "JS_ToCStringLen2" (func $JS_ToCStringLen2 (param i32 i32 i64 i32) (result i32)))
  (import "engine" "JS_WriteObject" (func $JS_WriteObject (param i32 i32 i64 i32) (result i32)))

  (import "tollgate:policy/stack@1.0.0" "is-sample-due" (func $is_sample_due (result i32)))
  (import "tollgate:policy/stack@1.0.0" "is-profiled" (func $is_profiled (result i32)))
  (import "wasi:clocks/wall-clock@0.2.0" "now" (func $wall_clock (param i32)))
  (import "wasi:clocks/monotonic-clock@0.2.0" "now" (func $monotonic_clock (result i64)))
  (import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))
  ;; HOST_IMPORTS

  ;; build/snapshot.ts sets these, and the snapshot keeps their values.
  (global $context (export "context") (mut i32) (i32.const 0))
  ;; The address of QuickJS's count of calls and loop turns until it next calls $interrupt.
  (global $countdown (export "countdown") (mut i32) (i32.const 0))
  ;; The address of an empty C string.
  (global $no_name (export "noName") (mut i32) (i32.const 0))
  ;; The JavaScript functions of exports.ts.
  (global $on_configure (export "onConfigure") (mut i64) (i64.const 0))
  (global $on_evaluate (export "onEvaluate") (mut i64) (i64.const 0))
  (global $on_sample (export "onSample") (mut i64) (i64.const 0))
  (global $on_rejection (export "onRejection") (mut i64) (i64.const 0))

  (global $poll_interval (mut i32) (i32.const 200))
  (global $is_sampling (mut i32) (i32.const 0))

  ;; ---- Helpers

  (func $undefined (result i64) (i64.const 0x300000000))

  (func $boolean (param $value i32) (result i64)
    (i64.or (i64.const 0x100000000) (i64.extend_i32_u (local.get $value))))

  (func $is_exception (param $value i64) (result i32)
    (i64.eq (i64.shr_u (local.get $value) (i64.const 32)) (i64.const 6)))

  ;; Traps unless the value is an integer.
  (func $integer (param $value i64) (result i32)
    (if (i32.wrap_i64 (i64.shr_u (local.get $value) (i64.const 32))) (then unreachable))
    (i32.wrap_i64 (local.get $value)))

  (func $argument (param $arguments i32) (param $index i32) (result i32)
    (call $integer
      (i64.load (i32.add (local.get $arguments) (i32.shl (local.get $index) (i32.const 3))))))

  (func $clear_exception
    (call $JS_FreeValue (global.get $context) (call $JS_GetException (global.get $context))))

  ;; Takes 64 bytes of the C stack, and returns their address.
  (func $push (result i32)
    (global.set $stack (i32.sub (global.get $stack) (i32.const 64)))
    (global.get $stack))

  (func $pop
    (global.set $stack (i32.add (global.get $stack) (i32.const 64))))

  ;; Calls a function with the arguments that are on top of the C stack, and pops them.
  (func $call (param $function i64) (param $count i32) (result i64)
    (call $JS_Call (global.get $context) (local.get $function) (call $undefined)
      (local.get $count) (global.get $stack))
    (call $pop))

  ;; ---- The component's exports

  ;; The spare byte is for the NUL that JS_ParseJSON needs.
  (func (export "cabi_realloc") (param $old i32) (param i32 i32) (param $size i32) (result i32)
    (local $new i32)
    (local.set $new (call $realloc (local.get $old) (i32.add (local.get $size) (i32.const 1))))
    (if (i32.eqz (local.get $new)) (then unreachable))
    (local.get $new))

  ;; Hands a call's flat parameters to JavaScript, which returns the address of the result.
  (func $enter (param $function i64) (param i32 i32 i32 i32 i32 i32 i32 i32) (result i32)
    (local $arguments i32)
    (if (call $is_profiled) (then (global.set $poll_interval (i32.const 4))))
    (i32.store (global.get $countdown) (global.get $poll_interval))
    (local.set $arguments (call $push))
    (i64.store offset=0 (local.get $arguments) (i64.extend_i32_u (local.get 1)))
    (i64.store offset=8 (local.get $arguments) (i64.extend_i32_u (local.get 2)))
    (i64.store offset=16 (local.get $arguments) (i64.extend_i32_u (local.get 3)))
    (i64.store offset=24 (local.get $arguments) (i64.extend_i32_u (local.get 4)))
    (i64.store offset=32 (local.get $arguments) (i64.extend_i32_u (local.get 5)))
    (i64.store offset=40 (local.get $arguments) (i64.extend_i32_u (local.get 6)))
    (i64.store offset=48 (local.get $arguments) (i64.extend_i32_u (local.get 7)))
    (i64.store offset=56 (local.get $arguments) (i64.extend_i32_u (local.get 8)))
    (call $integer (call $call (local.get $function) (i32.const 8))))

  (func (export "tollgate:policy/settings@1.0.0#configure") (param i32 i32) (result i32)
    (call $enter (global.get $on_configure) (local.get 0) (local.get 1)
      (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))

  (func
    (export "tollgate:policy/validator@1.0.0#validate")
    (export "tollgate:policy/mutator@1.0.0#mutate")
    (param i32 i32 i32 i32 i32 i32 i32 i32) (result i32)
    (call $enter (global.get $on_evaluate) (local.get 0) (local.get 1) (local.get 2) (local.get 3)
      (local.get 4) (local.get 5) (local.get 6) (local.get 7)))

  (func (export "tollgate:policy/converter@1.0.0#convert") (param i32 i32 i32 i32) (result i32)
    (call $enter (global.get $on_evaluate) (local.get 0) (local.get 1) (local.get 2) (local.get 3)
      (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))

  ;; ---- What QuickJS imports. The rest trap.

  ;; It never stops the script: the host does that.
  (func $interrupt (export "engine:host_interrupt") (result i32)
    (if (i32.eqz (global.get $is_sampling))
      (then
        (if (call $is_sample_due)
          (then
            (global.set $is_sampling (i32.const 1))
            (drop (call $push))
            ;; Close to the end of the stack there is no room to take a sample.
            (if (call $is_exception (call $call (global.get $on_sample) (i32.const 0)))
              (then (call $clear_exception)))
            (global.set $is_sampling (i32.const 0))))
        (i32.store (global.get $countdown) (global.get $poll_interval))))
    (i32.const 0))

  (func (export "engine:host_promise_rejection")
    (param $promise i32) (param $reason i32) (param $is_handled i32)
    (local $arguments i32)
    (local.set $arguments (call $push))
    (i64.store offset=0 (local.get $arguments) (i64.load (local.get $promise)))
    (i64.store offset=8 (local.get $arguments) (i64.load (local.get $reason)))
    (i64.store offset=16 (local.get $arguments) (call $boolean (local.get $is_handled)))
    ;; A rejection that cannot be noted must not be lost.
    (if (call $is_exception (call $call (global.get $on_rejection) (i32.const 3)))
      (then unreachable))
    (call $free_box (local.get $promise))
    (call $free_box (local.get $reason)))

  ;; The C library asks once, at build time, for a stack canary. It does without on ENOSYS.
  (func (export "engine:random_get") (param i32 i32) (result i32) (i32.const 52))

  ;; Local time is UTC.
  (func (export "engine:host_get_timezone_offset") (param i32 i32) (result i32) (i32.const 0))

  (func (export "engine:clock_time_get") (param $clock i32) (param i64) (param $out i32) (result i32)
    (local $time i32)
    (if (local.get $clock)
      (then (i64.store (local.get $out) (call $monotonic_clock)))
      (else
        (local.set $time (call $push))
        (call $wall_clock (local.get $time))
        (i64.store (local.get $out)
          (i64.add
            (i64.mul (i64.load (local.get $time)) (i64.const 1000000000))
            (i64.load32_u offset=8 (local.get $time))))
        (call $pop)))
    (i32.const 0))

  ;; ---- The methods of `engine`, which engine.ts describes.
  ;; Each takes the context, `this`, the number of arguments and their address.

  (func (export "js:allocate") (param i32 i64 i32) (param $arguments i32) (result i64)
    (local $address i32)
    (local.set $address
      (call $calloc (i32.const 1) (call $argument (local.get $arguments) (i32.const 0))))
    (if (i32.eqz (local.get $address)) (then unreachable))
    (i64.extend_i32_u (local.get $address)))

  (func (export "js:free") (param i32 i64 i32) (param $arguments i32) (result i64)
    (call $free (call $argument (local.get $arguments) (i32.const 0)))
    (call $undefined))

  (func (export "js:load") (param i32 i64 i32) (param $arguments i32) (result i64)
    (i64.load32_u (call $argument (local.get $arguments) (i32.const 0))))

  (func (export "js:store") (param i32 i64 i32) (param $arguments i32) (result i64)
    (i32.store
      (call $argument (local.get $arguments) (i32.const 0))
      (call $argument (local.get $arguments) (i32.const 1)))
    (call $undefined))

  (func (export "js:loadText") (param i32 i64 i32) (param $arguments i32) (result i64)
    (call $JS_NewStringLen (global.get $context)
      (call $argument (local.get $arguments) (i32.const 0))
      (call $argument (local.get $arguments) (i32.const 1))))

  (func (export "js:storeText") (param i32 i64 i32) (param $arguments i32) (result i64)
    (local $address i32)
    (local $text i32)
    (local.set $address (call $argument (local.get $arguments) (i32.const 0)))
    (local.set $text
      (call $JS_ToCStringLen2 (global.get $context) (i32.add (local.get $address) (i32.const 4))
        (i64.load offset=8 (local.get $arguments)) (i32.const 0)))
    (if (i32.eqz (local.get $text)) (then unreachable))
    (i32.store (local.get $address) (local.get $text))
    (i64.extend_i32_u (local.get $text)))

  (func (export "js:freeText") (param i32 i64 i32) (param $arguments i32) (result i64)
    (call $JS_FreeCString (global.get $context)
      (call $argument (local.get $arguments) (i32.const 0)))
    (call $undefined))

  (func (export "js:parseShortJson") (param i32 i64 i32) (param $arguments i32) (result i64)
    (local $text i32)
    (local $length i32)
    (local.set $text (call $argument (local.get $arguments) (i32.const 0)))
    (local.set $length (call $argument (local.get $arguments) (i32.const 1)))
    (i32.store8 (i32.add (local.get $text) (local.get $length)) (i32.const 0))
    (if (call $has_long_number (local.get $text) (i32.add (local.get $text) (local.get $length)))
      (then (return (call $undefined))))
    (call $JS_ParseJSON (global.get $context) (local.get $text) (local.get $length)
      (global.get $no_name)))

  ;; Whether JSON has 16 digits in a row outside its strings.
  (func $has_long_number (param $at i32) (param $end i32) (result i32)
    (local $byte i32)
    (local $digits i32)
    (loop $outside
      (if (i32.ge_u (local.get $at) (local.get $end)) (then (return (i32.const 0))))
      (local.set $byte (i32.load8_u (local.get $at)))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (if (i32.lt_u (i32.sub (local.get $byte) (i32.const 0x30)) (i32.const 10))
        (then
          (local.set $digits (i32.add (local.get $digits) (i32.const 1)))
          (br_if $outside (i32.lt_u (local.get $digits) (i32.const 16)))
          (return (i32.const 1))))
      (local.set $digits (i32.const 0))
      (br_if $outside (i32.ne (local.get $byte) (i32.const 0x22)))
      (loop $in_string
        (br_if $outside (i32.ge_u (local.get $at) (local.get $end)))
        (local.set $byte (i32.load8_u (local.get $at)))
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (br_if $outside (i32.eq (local.get $byte) (i32.const 0x22)))
        (br_if $in_string (i32.ne (local.get $byte) (i32.const 0x5c)))
        ;; A backslash hides the next byte.
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (br $in_string)))
    unreachable)

  (func (export "js:serializeAlike") (param i32 i64 i32) (param $arguments i32) (result i64)
    (local $lengths i32)
    (local $left i32)
    (local $right i32)
    (local $is_alike i32)
    (local.set $lengths (call $push))
    (local.set $left
      (call $JS_WriteObject (global.get $context) (local.get $lengths)
        (i64.load (local.get $arguments)) (i32.const 0)))
    (local.set $right
      (call $JS_WriteObject (global.get $context) (i32.add (local.get $lengths) (i32.const 4))
        (i64.load offset=8 (local.get $arguments)) (i32.const 0)))
    (if (i32.or (i32.eqz (local.get $left)) (i32.eqz (local.get $right)))
      (then (call $clear_exception))
      (else
        (if (i32.eq (i32.load (local.get $lengths)) (i32.load offset=4 (local.get $lengths)))
          (then
            (local.set $is_alike
              (i32.eqz
                (call $memcmp (local.get $left) (local.get $right)
                  (i32.load (local.get $lengths)))))))))
    (call $js_free (global.get $context) (local.get $left))
    (call $js_free (global.get $context) (local.get $right))
    (call $pop)
    (call $boolean (local.get $is_alike)))

  (func (export "js:random") (param i32 i64 i32 i32) (result i64)
    (i64.and (call $random) (i64.const 0xffffffff)))

  (func (export "js:runJobs") (param i32 i64 i32 i32) (result i64)
    (local $unused i32)
    (local $outcome i32)
    (local.set $unused (call $push))
    (loop $next
      (local.set $outcome
        (call $JS_ExecutePendingJob (call $JS_GetRuntime (global.get $context)) (local.get $unused)))
      (br_if $next (i32.gt_s (local.get $outcome) (i32.const 0))))
    (call $pop)
    (select (i64.const 0x600000000) (call $undefined) (local.get $outcome)))

  ;; HOST_METHODS
)
