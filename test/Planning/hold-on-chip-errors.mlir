// RUN: weft-opt %s --split-input-file --hold-on-chip --verify-diagnostics

// A stage may read its slab in any order, and a third buffer may follow the first in its bytes.
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.local at 0 : memref<2x128xf32>
  %b = plan.local at 512 : memref<2x128xf32>
  %c = plan.local at 0 : memref<2x128xf32>
  plan.kernel @k blocks 2 threads 128 shared 1024 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0 floordiv 128, 127 - d0 mod 128] : memref<2x128xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %b[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %b[d0 floordiv 128, d0 mod 128] : memref<2x128xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %c[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %c[d0 floordiv 128, d0 mod 128] : memref<2x128xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.local at 0 : memref<2x128xf32>
  plan.kernel @k blocks 2 threads 128 shared 512 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        // expected-error @+1 {{may leave its own slab}}
        %v0 = te.read %a[1 - d0 floordiv 128, d0 mod 128] : memref<2x128xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.local at 0 : memref<2x128xf32>
  plan.kernel @k blocks 2 threads 128 shared 512 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      // expected-error @+1 {{may leave its own slab}}
      plan.store %y to %a[d0 mod 2, d0 floordiv 2] : tensor<256xf32>, memref<2x128xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-error @+1 {{is used by more than one chain}}
  %a = plan.local at 0 : memref<2x128xf32>
  plan.kernel @k blocks 2 threads 128 shared 512 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0 floordiv 128, d0 mod 128] : memref<2x128xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.local at 0 : memref<2x128xf32>
  plan.kernel @k blocks 2 threads 128 shared 512 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        // expected-error @+1 {{outside a chain of team joins}}
        %v0 = te.read %a[d0 floordiv 128, d0 mod 128] : memref<2x128xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-error @+1 {{with its chain's slabs as its first axis}}
  %a = plan.local at 0 : memref<2x128xf32>
  plan.kernel @k blocks 2 threads 128 shared 512 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 4, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
  }
}

// -----

// The one team holds both slabs.
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-error @+1 {{ends outside its kernel's shared memory}}
  %a = plan.local at 0 : memref<2x128xf32>
  plan.kernel @k blocks 1 threads 128 shared 1008 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-error @+1 {{is not aligned}}
  %a = plan.local at 8 : memref<2x128xf32>
  plan.kernel @k blocks 2 threads 128 shared 1024 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-note @+1 {{by this buffer}}
  %a = plan.local at 0 : memref<2x128xf32>
  // expected-error @+1 {{takes bytes that may still be in use}}
  %b = plan.local at 496 : memref<2x128xf32>
  plan.kernel @k blocks 2 threads 128 shared 1024 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0 floordiv 128, d0 mod 128] : memref<2x128xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %b[d0 floordiv 128, d0 mod 128] : tensor<256xf32>, memref<2x128xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<2x4x32xf32>
  %w = plan.input 1 : memref<32x32xf32>
  %a = plan.local at 12288 : memref<2x4x32xf32>
  plan.kernel @k blocks 2 threads 128 shared 12800 {
    plan.stage as #plan.contraction<tile_m = 64, tile_n = 32, tile_k = 16, warps_m = 4, warps_n = 1, slots = 2, split_k = 1, lhs = along_k, rhs = along_k, vector = 1>
        on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 2, d1 = 4, d2 = 32] reduce add [d3 = 32] : tensor<2x4x32xf32> {
        // expected-error @+1 {{its operand must be computed}}
        %l = te.read %a[d0, d1, d3] : memref<2x4x32xf32>
        %r = te.read %w[d2, d3] : memref<32x32xf32>
        %p = arith.mulf %l, %r : f32
        te.yield %p : f32
      }
      plan.store %y to %out[d0, d1, d2] : tensor<2x4x32xf32>, memref<2x4x32xf32>
    }
  }
}
