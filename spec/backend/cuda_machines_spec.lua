-- The CUDA back end on machines of many kinds, with mocks for the driver and the libraries.
local machine = require "spec.mock_cuda.machine"
local support = require "spec.support"

local ADDITION = { "-e", [[
  local gt = require "gtrain"
  print("on " .. gt.device(), gt.device() == "cpu" or #(gt.ones(2, { device = gt.device() }) + 1))]] }

local function training(widths, batch_size, schedule)
  return { "-e", ([[
    local gt = require "gtrain"
    local inputs, hidden, outputs = %s
    local batch_size = %d
    local g = gt.sequential {
      input_dim = inputs, schedule = %q,
      gt.DenseMat { units = hidden, activation = "tanh" }, gt.DenseMat { units = outputs },
    }
    local data = { x = gt.ones { batch_size, inputs }, y = gt.ones { batch_size, outputs } }
    g:fit(data, { loss = "mse", batch_size = batch_size, progress = false })]]):format(widths, batch_size, schedule) }
end

local function succeed(description, arguments)
  local output, status = machine.run(description, arguments)
  assert.equal(0, status, output:sub(-2000))
  return output
end

describe("on a mock machine #unsanitized,", function()
  if not machine.is_built then return pending "there is no mock of CUDA beside the program" end

  describe("NVRTC", function()
    local function compiler(description) return succeed(description, ADDITION):match "mock: NVRTC ([^\n]*)" end

    it("is the newest that both the card and the driver can take", function()
      local both = { lib = "13.0", ["home/.local/lib"] = "12.9" }
      assert.equal("13.0 compiled for sm_86", compiler { cards = { "RTX 3060" }, nvrtc = both })
      assert.equal("12.9 compiled for sm_86", compiler { cards = { "RTX 3060" }, nvrtc = both, driver = 12040 })
      assert.equal("12.9 compiled for sm_70", compiler { cards = { "V100" }, nvrtc = both })
      assert.equal("12.9 compiled for sm_61", compiler { cards = { "GTX 1080" }, nvrtc = both })
    end)

    it("is one that knows a new card, or else gives PTX", function()
      assert.equal("12.8 compiled for sm_120",
        compiler { cards = { "RTX 5090" }, nvrtc = { lib = "12.4", ["home/.local/lib"] = "12.8" } })
      assert.equal("12.4 compiled for compute_90", compiler { cards = { "RTX 5090" }, nvrtc = { lib = "12.4" } })
    end)

    for folder, environment in pairs {
      ["cuda/lib64"] = { CUDA_PATH = "@/cuda" },
      ["cuda [1]/lib"] = { CUDA_HOME = "@/cuda [1]" },
      ["conda/lib"] = { CONDA_PREFIX = "@/conda" },
      ["conda/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"] = { CONDA_PREFIX = "@/conda" },
      ["venv/lib/python3.11/site-packages/nvidia/cu13/lib"] = { VIRTUAL_ENV = "@/venv" },
      ["lib/python3/dist-packages/nvidia/cu13/lib"] = { PATH = "/bin:/usr/bin:@/lib" },
      ["home/.local/lib/python3.9/site-packages/nvidia/cu13/lib"] = {},
      ["home/.cache/gtrain/tools/nvrtc/lib/python3.11/site-packages/nvidia/cu13/lib"] = {},
    } do
      it("is found in " .. folder, function()
        assert.equal("13.1 compiled for sm_75",
          compiler { cards = { "T4" }, nvrtc = { [folder] = "13.1" }, environment = environment })
      end)
    end
  end)

  describe("the default device", function()
    local function notice(description)
      local output = succeed(description, ADDITION)
      return output:match "^gtrain: using cpu instead of CUDA, because ([^\n]*)\non cpu\ttrue\n$"
    end

    it("is the CPU without an NVRTC for the card, and gtrain says once what to install", function()
      assert.matches("capability 8.6 .* pip install nvidia%-cuda%-nvrtc~=13.0$", notice { cards = { "RTX 3060" } })
      assert.matches("capability 7.0 .* pip install nvidia%-cuda%-nvrtc%-cu12$",
        notice { cards = { "V100" }, nvrtc = { lib = "13.0" } })
      assert.matches("nvrtc%-cu12$", notice { cards = { "T4" }, driver = 12020, nvrtc = { lib = "13.0" } })
    end)

    it("is the CPU under a driver that is old or broken, and gtrain says so", function()
      assert.matches("driver is for CUDA 11.8; install", notice { cards = { "T4" }, driver = 11080 })
      assert.matches("cuInit failed: system has unsupported", notice { cards = "broken" })
    end)

    it("is the CPU without a word when there is no card, or the CPU was asked for", function()
      assert.equal("on cpu\ttrue\n", succeed({ cards = {} }, ADDITION))
      assert.equal("on cpu\ttrue\n", succeed({ cards = { "T4" }, environment = { GTRAIN_DEVICE = "cpu" } }, ADDITION))
    end)

    it("is the first card that can be used", function()
      local mixed = { cards = { "GTX 1080", "A100" }, nvrtc = { lib = "13.0" } }
      assert.matches("on cuda:1", succeed(mixed, ADDITION))
      assert.matches("cuda:0 +unavailable: no NVRTC [^\n]*capability 6.1", succeed(mixed, { "--devices" }))
    end)
  end)

  it("scripts/run installs the NVRTC that the card needs, where gtrain then finds it", function()
    local tools = support.temporary_folder()
    support.write_file(tools .. "/python3", [[#!/bin/sh
      if [ "$2" = venv ]; then mkdir -p "$3/bin" && cp "$0" "$3/bin/python"; exit; fi
      for package; do :; done
      [ "$package" = nvidia-cuda-nvrtc-cu12 ] || exit 1
      library=${0%/bin/*}/lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12
      install -D "$LD_AUDIT" "$library" && echo 12.9 >"$library.version"]])
    local environment = machine.environment { cards = { "V100" }, nvrtc = { lib = "13.0" } }
    environment.PATH, environment.GTRAIN_NO_INSTALL = tools .. ":/bin:/usr/bin", ""
    local setup = ("chmod +x %s/python3; . scripts/setup.sh; packages=; install_nvrtc %s")
      :format(support.quote(tools), support.quote(support.program))
    local script = ("os.execute(%q)"):format("bash -c " .. support.quote(setup))
    local output = support.run({ "-e", script }, nil, environment)
    assert.matches("^Installing with pip: nvidia%-cuda%-nvrtc%-cu12, into [^\n]*\n$", output)
    assert.matches("on cuda:0", (support.run(ADDITION, nil, environment)))
  end)

  it("a cluster is the largest that the card can run", function()
    for card, size in pairs { H100 = "8", ["H100 MIG slice"] = "4", A100 = "1" } do
      local output = succeed({ cards = { card }, nvrtc = { lib = "13.0" } }, training("21, 64, 30", 16, "resident"))
      assert.equal(size, output:match "gt_fused_kernel in clusters of (%d+)")
    end
  end)

  it("a convolution whose borders need longer tables than its middle fits a small card's shared memory", function()
    local output = succeed({ cards = { "RTX 3060" }, nvrtc = { lib = "13.0" } }, { "-e", [[
      local gt = require "gtrain"
      local g = gt.sequential {
        input_shape = { 4, 48, 48 }, precision = "bf16", schedule = "steps",
        gt.Conv2d { filters = 4, size = 7, padding = 3 }, gt.AvgPool2d {},
      }
      g:step(gt.ones { 512, #g:inputs() }, gt.ones { 512, 4 }, { loss = "mse", optimizer = gt.optim.sgd {} })]] })
    assert.matches("launched gt_halo_convolution_kernel", output)
  end)

  describe("a large product", function()
    local function train(card, algorithms)
      local libraries = { lib = "13.0", ["home/.local/lib"] = "12.9" }
      return succeed({ cards = { card }, nvrtc = libraries, cublaslt = libraries, algorithms = algorithms },
        training("1024, 1024, 4", 512, "steps"))
    end

    it("goes to a cuBLASLt that supports the card", function()
      assert.matches("cuBLASLt 13 multiplied", train "A100")
      assert.matches("cuBLASLt 12 multiplied", train "V100")
    end)

    it("goes to gtrain's own kernel when cuBLASLt has no algorithm", function()
      for _, lack in ipairs { "none", "unsupported" } do
        local output = train("A100", lack)
        assert.matches("launched gt_pipelined_gemm_kernel", output)
        assert.no.matches("multiplied", output)
      end
    end)
  end)

  it("minimize says once that it lacks cuSOLVER, if it would have used that", function()
    local function run(card, parameters)
      return succeed({ cards = { card }, nvrtc = { lib = "12.9" } }, { "-e", ([[
        local gt = require "gtrain"
        local g = gt.sequential { input_dim = %d, gt.DenseMat { units = 1, bias = false } }
        local data, options = { x = gt.ones { 4, #g:inputs() }, y = gt.ones(4) }, { iterations = 0 }
        gt.minimize_all({ g, g:clone() }, data, options)
        g:minimize(data, options)]]):format(parameters) })
    end
    local notice = "gtrain: minimize [^\n]* on the CPU instead of cuda:0, because cuSOLVER was not found; "
    assert.equal(1, select(2, run("A100", 65):gsub(notice .. "[^\n]*pip install nvidia%-cusolver~=12.0\n", "")))
    assert.matches("pip install nvidia%-cusolver%-cu12\n", run("V100", 65))
    assert.no.matches("cuSOLVER", run("A100", 64))
  end)

  it("minimize compiles nothing for a new small formula", function()
    local output = succeed({ cards = { "GTX 1080" }, nvrtc = { lib = "12.9" } }, { "-e", [[
      local gt = require "gtrain"
      for _, name in ipairs { "sin", "exp", "tanh" } do
        local g = gt.graph { precision = "f64" }
        local product = g:param(1) * g:input(1)[1]
        g:output(product[name](product)):minimize { x = gt.ones(100), y = gt.ones(100) }
        print("modules", gt.device_info().kernels_built)
      end]] })
    assert.matches("launched gt_interpreted_map_kernel", output)
    assert.equal(3, select(2, output:gsub(output:match "modules\t%d+\n", "")))
  end)

  for card in pairs(machine.CARDS) do
    it("every form of launch keeps within the limits of the " .. card, function()
      local libraries = { lib = "12.9" }
      assert.matches("launched gt_fused_kernel", succeed({ cards = { card }, nvrtc = libraries, cublaslt = libraries },
        { "spec/faults/cuda_forms.lua" }))
    end)
  end
end)
