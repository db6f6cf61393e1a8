//! This module holds all of wasmtime's configuration.
//!
//! Instances come from a pool, which reserves much address space so that each starts quickly.

use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

/// Instances that can exist at once.
pub const SLOTS: u32 = 160;

// Limits for one component. A Python component links a few dozen modules.
const MEMORIES: u32 = 2;
/// Rego's builtins run on a second stack, which the store then keeps.
const STACKS: u32 = 2;
const TABLES: u32 = 8;
const CORE_INSTANCES: u32 = 128;
pub const TABLE_ELEMENTS: usize = 200_000;

/// Without the pool, a memory has this much address space to begin with.
const SMALL_RESERVATION: u64 = 16 << 20;
/// One that outgrows it moves, to a place with this much to spare.
const RESERVATION_FOR_GROWTH: u64 = 128 << 20;

/// The engine, and the configuration to compile its code with.
pub fn build() -> wasmtime::Result<(Engine, Config)> {
    let mut config = config();
    let mut pooled = config.clone();
    pooled.allocation_strategy(InstanceAllocationStrategy::Pooling(pool()));
    match Engine::new(&pooled) {
        Ok(engine) => return Ok((engine, config)),
        Err(error) => {
            tracing::warn!(%error, "no address space for the instance pool; policies run slower");
        }
    }
    // By default each memory reserves 4 GiB, so that its code needs no bounds checks. A kernel with
    // 39 bits of address space, as on small arm64 machines, has room for only about 60 of those.
    config
        .memory_reservation(SMALL_RESERVATION)
        .memory_reservation_for_growth(RESERVATION_FOR_GROWTH)
        .memory_guard_size(64 << 10);
    Ok((Engine::new(&config)?, config))
}

fn config() -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .wasm_function_references(true)
        .wasm_gc(false)
        .wasm_exceptions(false)
        .wasm_backtrace_max_frames(std::num::NonZero::new(256))
        .generate_address_map(false)
        .native_unwind_info(false)
        // Room for a guest to recurse through 512 levels of JSON.
        .max_wasm_stack(1 << 20)
        .async_stack_size(2 << 20);
    config
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    // Besides its guest, a slot may hold Rego's builtins: one instance, one memory and one table.
    pool.total_component_instances(SLOTS)
        .total_stacks(SLOTS * STACKS)
        .total_memories(SLOTS * (MEMORIES + 1))
        .total_tables(SLOTS * (TABLES + 1))
        .total_core_instances(SLOTS * (CORE_INSTANCES + 1))
        .total_gc_heaps(SLOTS)
        .max_memories_per_component(MEMORIES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .max_core_instances_per_component(CORE_INSTANCES)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(4 << 20)
        .table_elements(TABLE_ELEMENTS)
        .max_unused_warm_slots(32)
        .table_keep_resident(64 << 10);
    // Resetting only the pages that a guest dirtied beats unmapping them. Without the kernel's
    // help in finding them, it would mean clearing all 2 MiB.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(2 << 20);
    }
    pool
}
