-- `mpirun gtrain --mpi` on one machine. nccl_spec.lua has the CUDA cards.
-- It has run with Open MPI 4.1.4 and 5.0.11, and never on Slurm, InfiniBand or several GPUs.
local gt = require "gtrain"
local jobs = require "spec.distributed.jobs"
local support = require "spec.support"

local TRAININGS = {
  "short_last_batch", "fewer_rows_than_ranks", "dropout", "pruning", "regrowth", "clipping", "class_weights",
  "penalty", "frozen_and_tied", "all_frozen", "patience", "single_steps", "no_inputs", "scalar_engine",
  "changed_data", "data_from_a_function", "edits_between_steps", "monitor", "resumed_within_an_epoch",
  "reference_engine", "weights_and_groups", "terms_and_views", "rigl", "set", "batch_norm", "embedding", "float64",
}

local function on_cpu(script, ...) return { "--device", "cpu", support.temporary_file("script.lua", script), ... } end

local function sorted_lines(text)
  local lines = {}
  for line in text:gmatch "[^\n]+" do lines[#lines + 1] = line end
  table.sort(lines)
  return lines
end

-- A job runs when a spec first needs it, and serves many.
local function once(make)
  local made
  return function(...)
    made = made or make()
    return made(...)
  end
end

local function assert_holds(text, part) assert(text:find(part, 1, true), ("expected %q in:\n%s"):format(part, text)) end

describe("a single process", function()
  it("is rank 0 of 1", function() assert.same({ 0, 1 }, { gt.rank(), gt.world_size() }) end)

  it("takes --mpi without mpirun, and trains as it does without", function()
    local names = { "dropout", "clipping" }
    local single, alone = jobs.train(nil, "cpu", names), jobs.train("alone", "cpu", names)
    for _, name in ipairs(names) do jobs.assert_alike(single, alone, 1, name) end
  end)

  it("refuses --mpi under a launcher that Open MPI cannot join", function()
    local output, status = jobs.run("alone", { "-e", "print 'ran'" }, { environment = { PMI_SIZE = "4" } })
    assert.equal(1, status)
    assert.matches("^gtrain: %-%-mpi: PMI_SIZE is 4, but Open MPI cannot join[^\n]*\n$", output)
  end)

  it("says so when Open MPI's library does not load", function()
    local folder = support.temporary_file("libmpi.so.40", ""):match "^(.*)/"
    local path = folder .. ":" .. (os.getenv "LD_LIBRARY_PATH" or folder)
    local output, status = jobs.run("alone", { "-e", "print 'ran'" },
      { environment = { OMPI_COMM_WORLD_SIZE = "2", LD_LIBRARY_PATH = path } })
    assert.equal(1, status)
    assert_holds(output, "--mpi: Open MPI 3 or later is needed")
  end)
end)

describe("ranks", function()
  local single = once(function() return jobs.train(nil, "cpu", TRAININGS) end)
  for size = 2, 3 do
    local shared = once(function() return jobs.train(size, "cpu", TRAININGS) end)
    for _, name in ipairs(TRAININGS) do
      jobs.it(("train as one process does, %d of them: %s"):format(size, name), function()
        jobs.assert_alike(single, shared, size, name)
      end)
    end
  end

  -- In a build by clang, the portable kernels round an update differently from the others.
  jobs.it("train as one process does over TCP, and with unlike processors", function()
    local names = { "short_last_batch", "pruning", "single_steps", "all_frozen" }
    local shared = jobs.train(3, "cpu", names, {
      environment = { OMPI_MCA_btl = "self,tcp" },
      each = function(rank) return { GTRAIN_CPU_KERNELS = rank == 1 and "portable" or nil } end,
    })
    for _, name in ipairs(names) do jobs.assert_alike(single, shared, 3, name) end
  end)

  if table.concat(gt.devices(), " "):find "opencl" then
    jobs.it("train as one process does on OpenCL", function()
      local names = { "fewer_rows_than_ranks", "dropout", "pruning", "clipping", "weights_and_groups",
        "terms_and_views", "batch_norm" }
      local shared = jobs.train(2, "opencl", names)
      for _, name in ipairs(names) do jobs.assert_alike(single, shared, 2, name) end
    end)
  else
    pending "train as one process does on OpenCL (no such device)"
  end

  -- Each rank has its own number in two rows which lie outside the samples that ranks compare.
  jobs.it("know their numbers, and read only their own share of a batch", function()
    local output = jobs.succeed(3, on_cpu [[
      local gt = require "gtrain"
      local g, x = gt.graph(), gt.zeros(1200)
      local weight = g:param(0)
      g:output { weight * g:input(1)[1] }
      x[400], x[801] = gt.rank() + 1, 10 * (gt.rank() + 1)
      g:step(x, nil, { optimizer = gt.optim.sgd { lr = 1200 } })
      io.write(("%d of %d: %.3f\n"):format(gt.rank(), gt.world_size(), weight:value()))
      os.exit(true)]])
    -- Row 400 is the last of rank 0, which has 1 there; row 801 is the first of rank 2, which has 30.
    assert.same({ "0 of 3: -31.000", "1 of 3: -31.000", "2 of 3: -31.000" }, sorted_lines(output))
  end)

  jobs.it("all raise when one is out of memory, and can go on #unsanitized", function()
    local output = jobs.succeed(2, on_cpu [[
      local gt = require "gtrain"
      local hidden = gt.DenseMat { units = 2000, activation = "tanh" }
      local g, sgd = gt.sequential { input_dim = 1, hidden, gt.DenseMat { units = 1 } }, gt.optim.sgd { lr = 1e-5 }
      local function step(rows) return g:step(gt.ones(rows), gt.ones(rows), { loss = "mse", optimizer = sgd }) end
      step(4)
      local kilobytes = io.open "/proc/self/status":read "a":match "VmSize:%s*(%d+)"
      if gt.rank() == 1 then assert(os.execute(("prlimit --pid $PPID --as=%d"):format(kilobytes * 1024 + 2e8))) end
      local expected = g:evaluate({ x = { 1 }, y = { 1 } }, "mse").loss
      local _, problem = pcall(step, 60000)
      io.write(("%s %s\n"):format(math.abs(step(4) / expected - 1) < 1e-4, problem))]])
    local lines = sorted_lines(output)
    assert.matches("^true .*step: on rank 1: .*memory", lines[1])
    assert.same({ lines[1], lines[1] }, lines)
  end)

  jobs.it("divide the machine's cores among them", function()
    local script = on_cpu [[io.write(require("gtrain").device_info("cpu").description:match "^%d+" .. "\n")]]
    local cores = tonumber((support.shell("unset OMP_NUM_THREADS GTRAIN_THREADS; " .. support.command(script))))
    local output = jobs.succeed(2, script, { unset = { "OMP_NUM_THREADS", "GTRAIN_THREADS" } })
    assert.equal((math.max(cores // 2, 1) .. "\n"):rep(2), output)
  end)
end)

describe("when one of three ranks goes its own way", function()
  local seen = once(function()
    local folder = support.temporary_folder()
    jobs.succeed(3, { "--device", "cpu", "spec/distributed/mishaps.lua", folder })
    return function(name, rank) return support.read_file(("%s/%s.%d"):format(folder, name, rank)) end
  end)

  for name, message in pairs {
    width = "ranks 0 and 2 have different graphs",
    activation = "ranks 0 and 2 have different graphs",
    frozen = "ranks 0 and 2 have different graphs",
    edit = "ranks 0 and 2 have different graphs",
    derivative = "ranks 0 and 2 have different graphs",
    seed = "ranks 0 and 2 have different parameter values",
    set = "ranks 0 and 2 have different parameter values",
    rows = "ranks 0 and 2 have different data",
    data = "ranks 0 and 2 have different data",
    batch = "ranks 0 and 2 have different batch sizes",
    loss = "ranks 0 and 2 have different losses",
    rate = "ranks 0 and 2 have different optimizers, learning rates",
    engine = "ranks 0 and 2 have different engines",
    checkpoint = "the checkpoint holds 1 epoch for rank 0 and 0 for rank 2",
    raise = "ranks 0 and 2 have gone different ways",
  } do
    jobs.it("all refuse to train: " .. name, function()
      for rank = 0, 2 do
        assert.matches("^spec/distributed/mishaps.lua:%d+: fit: ", seen(name, rank))
        assert_holds(seen(name, rank), message)
      end
    end)
  end

  jobs.it("all stop when its on_epoch says so", function()
    for rank = 0, 2 do assert.equal("2", seen("stop", rank)) end
  end)

  jobs.it("all shuffle alike, though it has drawn more random numbers", function()
    assert.matches("^[-%d. e]+$", seen("draws", 0))
    for rank = 0, 2 do assert.equal(seen("no_draws", 0), seen("draws", rank)) end
  end)

  for _, call in ipairs { "fit", "step" } do
    jobs.it("all name the row on which its loss overflows, and keep their parameters, in " .. call, function()
      for rank = 0, 2 do
        assert.matches("^unchanged after .*the loss is not finite: at row 12 ", seen("overflow_in_" .. call, rank))
      end
    end)
  end

  jobs.it("the others do not wait for it once its script has ended", function()
    for rank = 0, 1 do assert_holds(seen("leaving", rank), "rank 2 has ended its script") end
  end)
end)

describe("a job with a checkpoint", function()
  -- With 6 steps an epoch, step 15 is in the third.
  local SCRIPT = [[
    local gt = require "gtrain"
    local folder, fate, victim = arg[1], arg[2], tonumber(arg[3])
    local g = gt.sequential {
      input_dim = 4,
      gt.DenseMat { units = 8, activation = "tanh" }, gt.Dropout { rate = 0.3 }, gt.DenseMat { units = 1 },
    }
    local function schedule(step)
      if step == 15 and gt.rank() == victim then
        if fate == "killed" then os.execute "kill -KILL $PPID" else error "the script is broken" end
      end
      return 1
    end
    g:fit({ x = gt.randn { 45, 4 }, y = gt.randn(45) }, {
      loss = "mse", epochs = 4, batch_size = 8, optimizer = gt.optim.adam { lr = 0.01, schedule = schedule },
      on_epoch = function() g:prune { fraction = 0.1 } end,
      checkpoint = folder .. "/run.gtrain", resume = true, log = folder .. "/log." .. gt.rank(),
    })
    g:save(folder .. "/model.gtrain")]]

  local function values_in(folder) return gt.load(folder .. "/model.gtrain"):matrices().param_values:totable() end

  local function epochs_in(folder) return #gt.data.rows(folder .. "/log.0") end

  local unbroken = once(function()
    local folder = support.temporary_folder()
    local output = jobs.succeed(2, on_cpu(SCRIPT, folder))
    return function() return folder, output end
  end)

  jobs.it("shows progress and writes its log on rank 0 alone", function()
    local folder, output = unbroken()
    assert.equal(4, #sorted_lines(output), output)
    assert.equal(4, epochs_in(folder))
    assert.equal("log.0\nmodel.gtrain\nrun.gtrain\n", (support.shell("ls -A " .. support.quote(folder))))
  end)

  jobs.it("ends when a rank is killed, and resumes to the same bits", function()
    local folder = support.temporary_folder()
    local output, status = jobs.run(2, on_cpu(SCRIPT, folder, "killed", "1"))
    assert.equal(128 + 9, status, output)
    assert.equal(2, epochs_in(folder))
    assert.equal(2, #sorted_lines(jobs.succeed(2, on_cpu(SCRIPT, folder))))
    assert.equal(4, epochs_in(folder))
    assert.same(values_in((unbroken())), values_in(folder))
  end)

  jobs.it("ends when rank 0 raises, and resumes on another number of ranks", function()
    local folder = support.temporary_folder()
    local output, status = jobs.run(2, on_cpu(SCRIPT, folder, "raises", "0"))
    assert.equal(1, status)
    assert_holds(output, "the script is broken")
    assert.equal(2, #sorted_lines(jobs.succeed(3, on_cpu(SCRIPT, folder))))
    support.assert_close(values_in((unbroken())), values_in(folder), { rtol = 1e-4, atol = 1e-5 })
  end)
end)
