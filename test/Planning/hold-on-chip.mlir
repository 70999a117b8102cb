// RUN: weft-opt %s --split-input-file --hold-on-chip=target=sm_90 | FileCheck %s
// RUN: weft-opt %s --split-input-file --hold-on-chip=target=sm_90 --print-cuda -o /dev/null | FileCheck %s --check-prefix=CUDA

// The slab is a digit of the columns. The local lies above what the stages had.
// CHECK-LABEL: plan.program
// CHECK: %[[A:.*]] = plan.local at 1024 : memref<2x8x16xf32>
// CHECK: @puts_the_slab_first blocks 2 threads 128 shared 1536
// CHECK: plan.store {{.*}} to %[[A]][d0 floordiv 128, (d0 floordiv 16) mod 8, d0 mod 16]
// CHECK: te.read %[[A]][d0 floordiv 128, d0 mod 8, (d0 floordiv 8) mod 16]
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary : memref<8x32xf32>
  plan.kernel @puts_the_slab_first blocks 2 threads 128 shared 1000 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 mod 128 floordiv 16, d0 floordiv 128 * 16 + d0 mod 16] : tensor<256xf32>, memref<8x32xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0 mod 8, d0 floordiv 8] : memref<8x32xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// Each stage stores half of every slab, and the one team holds both slabs.
// CHECK-LABEL: plan.program
// CHECK: plan.local at 0 : memref<2x128xf32>
// CHECK: @holds_several_slabs_from_several_writers blocks 1 threads 128 shared 1024
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary : memref<256xf32>
  plan.kernel @holds_several_slabs_from_several_writers blocks 1 threads 128 shared 0 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 128] : tensor<128xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 * 2] : tensor<128xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 128] : tensor<128xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 * 2 + 1] : tensor<128xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// CHECK-LABEL: plan.program
// CHECK-NOT: plan.local
// CHECK: @leaves_what_another_chain_reads
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary : memref<256xf32>
  %b = plan.temporary : memref<256xf32>
  %epochs = plan.temporary zeroed : memref<4xi32>
  plan.kernel @leaves_what_another_chain_reads blocks 2 threads 128 shared 0 epochs %epochs : memref<4xi32> {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %b[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = grid, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0] : memref<256xf32>
        %v1 = te.read %b[d0] : memref<256xf32>
        %sum = arith.addf %v0, %v1 : f32
        te.yield %sum : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// There is room for two of the three, and all are live in the second stage.
// CHECK-LABEL: plan.program
// CHECK: plan.temporary
// CHECK-NEXT: plan.local at 231424
// CHECK-NEXT: plan.local at 231936
// CHECK-NEXT: @prefers_the_nearest_next_use {{.*}} shared 232448
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %far = plan.temporary : memref<256xf32>
  %a = plan.temporary : memref<256xf32>
  %b = plan.temporary : memref<256xf32>
  plan.kernel @prefers_the_nearest_next_use blocks 2 threads 128 shared 231424 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %far[d0] : tensor<256xf32>, memref<256xf32>
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %b[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %far[d0] : memref<256xf32>
        %v1 = te.read %b[d0] : memref<256xf32>
        %sum = arith.addf %v0, %v1 : f32
        te.yield %sum : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// These blocks run two to a multiprocessor, which any more shared memory would prevent.
// CHECK-LABEL: plan.program
// CHECK-NOT: plan.local
// CHECK: @keeps_its_blocks_resident
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary : memref<256xf32>
  plan.kernel @keeps_its_blocks_resident blocks 133 threads 128 shared 115712 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// CHECK-LABEL: plan.program
// CHECK: plan.local
// CHECK: @computes_a_short_operand
// CHECK: lhs = computed, rhs = along_k
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<2x4x32xf32>
  %w = plan.input 1 : memref<32x32xf32>
  %a = plan.temporary : memref<2x4x32xf32>
  plan.kernel @computes_a_short_operand blocks 2 threads 128 shared 12288 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 128, d0 floordiv 32 mod 4, d0 mod 32] : tensor<256xf32>, memref<2x4x32xf32>
    }
    plan.stage as #plan.contraction<tile_m = 64, tile_n = 32, tile_k = 16, warps_m = 4, warps_n = 1, slots = 2, split_k = 1, lhs = along_k, rhs = along_k, vector = 1>
        on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 2, d1 = 4, d2 = 32] reduce add [d3 = 32] : tensor<2x4x32xf32> {
        %l = te.read %a[d0, d1, d3] : memref<2x4x32xf32>
        %r = te.read %w[d2, d3] : memref<32x32xf32>
        %p = arith.mulf %l, %r : f32
        te.yield %p : f32
      }
      plan.store %y to %out[d0, d1, d2] : tensor<2x4x32xf32>, memref<2x4x32xf32>
    }
  }
}

// -----

// A cluster's threads would wait for a peer at each of 256 steps.
// CHECK-LABEL: plan.program
// CHECK-NOT: plan.local
// CHECK: @copies_a_long_operand
// CHECK: lhs = along_k, rhs = along_k
plan.program {
  %in = plan.input 0 : memref<32768xf32>
  %out = plan.output 0 : memref<2x4x32xf32>
  %w = plan.input 1 : memref<32x4096xf32>
  %a = plan.temporary : memref<2x4x4096xf32>
  plan.kernel @copies_a_long_operand blocks 16 threads 128 shared 12288 cluster 8 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 32768] : tensor<32768xf32> {
        %v0 = te.read %in[d0] : memref<32768xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 16384, d0 floordiv 4096 mod 4, d0 mod 4096] : tensor<32768xf32>, memref<2x4x4096xf32>
    }
    plan.stage as #plan.contraction<tile_m = 64, tile_n = 32, tile_k = 16, warps_m = 4, warps_n = 1, slots = 2, split_k = 1, lhs = along_k, rhs = along_k, vector = 1>
        on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 2, d1 = 4, d2 = 32] reduce add [d3 = 4096] : tensor<2x4x32xf32> {
        %l = te.read %a[d0, d1, d3] : memref<2x4x4096xf32>
        %r = te.read %w[d2, d3] : memref<32x4096xf32>
        %p = arith.mulf %l, %r : f32
        te.yield %p : f32
      }
      plan.store %y to %out[d0, d1, d2] : tensor<2x4x32xf32>, memref<2x4x32xf32>
    }
  }
}

// -----

// One small buffer saves less than the cluster's two further barriers cost.
// CHECK-LABEL: plan.program
// CHECK-NOT: plan.local
// CHECK: @counts_a_clusters_barriers
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary : memref<256xf32>
  plan.kernel @counts_a_clusters_barriers blocks 16 threads 128 shared 0 cluster 8 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// Two save more. Each block has an eighth of a slab, and both layers have the same bytes.
// CHECK-LABEL: plan.program
// CHECK: plan.local at 0
// CHECK-NEXT: plan.temporary
// CHECK-NEXT: plan.local at 0
// CHECK: @gives_equal_layers_equal_offsets {{.*}} shared 64 cluster 8
// CUDA-LABEL: "gives_equal_layers_equal_offsets"
// CUDA-NEXT: step 0: stage0
// CUDA-NEXT: step 1: stage1
// CUDA-NEXT: step 2: stage0
// CUDA-NEXT: step 3: stage1
// CUDA: void stage0_points_256(const Kernel &kernel, const Step &step, const f32 *in0)
// CUDA-NEXT: auto local0 = Kernel::getLocal<f32, 0, 64>();
// CUDA-NEXT: kernel.claimLocals(step);
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary : memref<256xf32>
  %between = plan.temporary : memref<256xf32>
  %b = plan.temporary : memref<256xf32>
  %epochs = plan.temporary zeroed : memref<17xi32>
  plan.kernel @gives_equal_layers_equal_offsets blocks 16 threads 128 shared 0 cluster 8 epochs %epochs : memref<17xi32> {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %between[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = grid, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %between[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %b[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %b[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}
