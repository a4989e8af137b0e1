-- gt.fit_all, gt.predict_all and gt.evaluate_all.
local gt = require "gtrain"
local jobs = require "spec.distributed.jobs"
local on_terminal = require "spec.support.pseudo_terminal"
local support = require "spec.support"

local function with(options, more)
  local joined = { loss = "mse", progress = false }
  for _, part in ipairs { options, more } do
    for key, value in pairs(part) do joined[key] = value end
  end
  return joined
end

local function values(g) return g:get_params():totable() end

local function losses(history)
  local list = {}
  for i, record in ipairs(history) do list[i] = { record.loss, record.val_loss } end
  return list
end

-- w * x. On ONE, a step of SGD takes w to w - 2 lr (w - 1).
local ONE = { x = { 1 }, y = { 1 } }

local function line(device, w)
  local g = gt.graph { device = device }
  return g:output(g:param(w or 0) * g:input(1)[1])
end

local function sgd(lr) return gt.optim.sgd { lr = lr } end

support.each_device(function(device)
  it("gives each member its own data and optimizer", function()
    local a, b, c = line(device), line(device), line(device)
    local members = { a, { b, optimizer = sgd(0.125) }, { c, data = { x = { 1 }, y = { 4 } } } }
    local histories = gt.fit_all(members, ONE, with { epochs = 2, optimizer = sgd(0.25) })
    assert.same({ { 0.75 }, { 0.4375 }, { 3 } }, { values(a), values(b), values(c) })
    assert.same({ { 1 }, { 0.25 } }, losses(histories[1]))
    assert.same({ { 16 }, { 4 } }, losses(histories[3]))
    support.assert_close({ { { 1.5 } }, { { 0.875 } }, { { 3 } } }, gt.predict_all(members, { { 2 } }))
    local scores = gt.evaluate_all(members, ONE, { metrics = { "mae" } })
    support.assert_close({ 0.25, 0.5625, 1 }, { scores[1].mae, scores[2].rmse, scores[3].loss })
  end)

  it("stops each member by its own validation, on its best weights", function()
    local early, late = line(device), line(device)
    local histories = gt.fit_all({ { early, validation = { x = { 1 }, y = { 0.75 } } }, late }, ONE,
      with { epochs = 6, optimizer = sgd(0.25), validation = ONE, patience = 2 })
    assert.same({ 4, 6 }, { #histories[1], #histories[2] })
    assert.same({ { 0.75 }, { 1 - 2 ^ -6 } }, { values(early), values(late) })
  end)

  it("lets a member diverge alone, and keeps its last whole epoch", function()
    -- A step multiplies w - 1 by about -2^20, so the fifth loss is 2^160, in the middle of the second epoch.
    local wild, tame, hopeless = line(device), line(device), line(device, 1e30)
    local thrice = { x = { 1, 1, 1 }, y = { 1, 1, 1 } }
    local histories = gt.fit_all({ { wild, optimizer = sgd(2 ^ 19) }, tame, hopeless }, thrice,
      with { epochs = 3, batch_size = 1, optimizer = sgd(0.25) })
    assert.same({ 1, 3, 0 }, { #histories[1], #histories[2], #histories[3] })
    assert.matches("^in epoch 2, the loss is not finite", histories[1].error)
    assert.is_nil(histories[2].error)
    assert.matches("^in epoch 1, ", histories[3].error)
    support.assert_close({ { 2 ^ 60 }, { 1 - 2 ^ -9 }, { 1e30 } }, { values(wild), values(tame), values(hopeless) })
    assert.equal(math.huge, gt.evaluate_all({ tame, hopeless }, ONE)[2].loss)
  end)

  it("blames the update that spoilt a member, and not the loss that follows from it", function()
    -- The root of 0 is finite, and its gradient is not.
    local g = gt.graph { device = device }
    g:output(g:param(0):sqrt() * g:input(1)[1])
    local histories = gt.fit_all({ g }, { x = { 1, 1, 1 }, y = { 1, 1, 1 } }, with { batch_size = 1 })
    assert.matches("^in epoch 1, an update left node %d+ %(a parameter%) not finite", histories[1].error)
    assert.same({ 0 }, values(g))
  end)

  it("ends each member where a fit of its own would, with the same bits in any company", function()
    gt.seed(1)
    local x = gt.randn { 50, 3 }
    local data = { x = x, y = x:sum(2):tanh() }
    local function options()
      return with { epochs = 3, batch_size = 16, validation = data, optimizer = gt.optim.adam { schedule = "cosine" } }
    end
    local nets, forwards, backwards = {}, {}, {}
    for i = 1, 3 do
      nets[i] = gt.sequential {
        input_dim = 3, device = device, gt.DenseMat { units = 3 * i, activation = "tanh" }, gt.Dropout { rate = 0.2 },
        gt.DenseMat { units = 1 },
      }
      if i == 3 then nets[i]:prune { fraction = 0.4 } end
      forwards[i], backwards[4 - i] = nets[i]:clone(), nets[i]:clone()
    end
    gt.seed(2)
    local histories = gt.fit_all(forwards, data, options())
    gt.seed(2)
    gt.fit_all(backwards, data, options())
    for i, net in ipairs(nets) do
      gt.seed(2)
      local tolerance = device:find "^cuda" and { rtol = 1e-5, atol = 1e-7 } or { rtol = 0, atol = 0 }
      support.assert_close(losses(net:fit(data, options())), losses(histories[i]), tolerance)
      support.assert_close(values(net), values(forwards[i]), tolerance)
      assert.same(values(forwards[i]), values(backwards[4 - i]))
    end
  end)
end)

describe("fit_all", function()
  it("copies a shared optimizer, and continues with a member's own", function()
    local function heavy() return gt.optim.sgd { lr = 0.25, momentum = 0.5 } end
    local a, b, c, d, twice = line "cpu", line "cpu", line "cpu", line "cpu", heavy()
    local members = { a, { b, optimizer = heavy() }, { c, optimizer = twice }, { d, optimizer = twice } }
    local options = with { optimizer = heavy() }
    for _ = 1, 2 do gt.fit_all(members, ONE, options) end
    -- The gradients are -2 and -1. Momentum makes the second -2.
    assert.same({ { 0.75 }, { 1 }, { 0.75 }, { 0.75 } }, { values(a), values(b), values(c), values(d) })
  end)

  it("calls back for each member, which may stop or edit itself", function()
    local a, b, c = line "cpu", line "cpu", line "cpu"
    local histories = gt.fit_all({ a, b, c }, function(_, member) return { x = { 1 }, y = { member } } end, with {
      epochs = 3, optimizer = sgd(0.25),
      on_epoch = function(_, g, member)
        if member == 3 then g:output(g:params()[1] * g:inputs()[1] + 1) end
        return member ~= 2
      end,
    })
    assert.same({ 3, 1, 3 }, { #histories[1], #histories[2], #histories[3] })
    assert.same({ { 0.875 }, { 1 }, { 1.875 } }, { values(a), values(b), values(c) })
  end)

  it("trains a view, and a custom loss", function()
    local g = line "cpu"
    local loss = gt.loss.custom(function(y, p) return (p[1] - y[1]) ^ 2 end)
    local doubled, plain = g:view { outputs = 2 * g:outputs()[1] }, line "cpu"
    gt.fit_all({ doubled, plain }, ONE, with { loss = loss, optimizer = sgd(0.0625) })
    assert.same({ { 0.25 }, { 0.125 } }, { values(g), values(plain) })
    assert.equal(0.25, gt.evaluate_all({ doubled }, ONE)[1].loss)
  end)

  it("rewires each member as fit does", function()
    local x = gt.randn { 32, 6 }
    local data, options = { x = x, y = x }, with { epochs = 4, batch_size = 8, rewire = { method = "rigl", every = 3 } }
    local function sparse()
      return gt.sequential { input_dim = 6, device = "cpu", gt.SparseMat { units = 6, fan_in = 3 } }
    end
    local members = { sparse(), sparse() }
    local alone, before = members[2]:clone(), members[2]:layer(1):edges():totable()
    gt.seed(3)
    gt.fit_all(members, data, options)
    gt.seed(3)
    alone:fit(data, options)
    assert.are_not.same(before, members[2]:layer(1):edges():totable())
    assert.same(alone:layer(1):get("weights"):totable(), members[2]:layer(1):get("weights"):totable())
  end)

  it("trains more members than are under way at once", function()
    local members = {}
    for i = 1, 600 do members[i] = line("cpu", i) end
    gt.fit_all(members, ONE, with { epochs = 2, optimizer = sgd(0.25) })
    for i, g in ipairs(members) do assert.equal(1 + (i - 1) / 4, values(g)[1]) end
  end)

  it("gives the same bits on any number of threads, also for members that would use several", function()
    local script = [[
      local gt, members = require "gtrain", {}
      local x = gt.randn { 512, 32 }
      for i = 1, 5 do
        members[i] = gt.sequential { input_dim = 32, gt.DenseMat { units = 40 * i }, gt.DenseMat { units = 32 } }
      end
      gt.fit_all(members, { x = x, y = x }, { loss = "mse", epochs = 2, batch_size = 256, progress = false })
      for _, g in ipairs(members) do print(("%a"):format(g:get_params():sum())) end]]
    local one, status = support.run({ "--device", "cpu", "-e", script }, nil, { GTRAIN_THREADS = "1" })
    assert.equal(0, status, one)
    assert.equal(one, (support.run({ "--device", "cpu", "-e", script }, nil, { GTRAIN_THREADS = "4" })))
  end)

  it("refuses bad members and options before any trains", function()
    local a, b, closed = line "cpu", line "cpu", line "cpu"
    closed:close()
    for text, case in pairs {
      ["fit_all: the list of members is empty"] = { {} },
      ["fit_all: members must be a list of graphs"] = { a },
      ["without gaps or named fields"] = { { a, data = ONE } },
      ["members 1 and 3 are the same graph"] = { { a, b, { a } } },
      ["member 2 must be a graph, or a table that starts with one, got 5"] = { { a, 5 } },
      ["'optimiser'"] = { { a, { b, optimiser = sgd(1) } } },
      ["fit_all: member 2: the graph is closed"] = { { a, closed } },
      ["fit_all: member 2: x has 2 columns"] = { { a, { b, data = { x = { { 1, 2 } }, y = { 1 } } } } },
      ["fit_all: member 2: optimizer must be a gtrain.optimizer"] = { { a, { b, optimizer = "sgd" } } },
      ["fit_all: member 2: patience needs validation"] = { { { a, validation = ONE }, b }, { patience = 1 } },
      ["fit_all: checkpoint is for the file of a single run"] = { { a }, { checkpoint = "run.gtrain" } },
    } do
      support.assert_raises(text, function() gt.fit_all(case[1], ONE, with(case[2] or {})) end)
    end
    assert.same({ { 0 }, { 0 } }, { values(a), values(b) })
    support.assert_raises("predict_all: the list of members is empty", function() gt.predict_all({}, { 1 }) end)
    support.assert_raises("evaluate_all: member 1: name a loss", function() gt.evaluate_all({ a, b }, ONE) end)
  end)

  local other = gt.devices()[#gt.devices()] ~= "cpu" and gt.devices()[#gt.devices()] or gt.devices()[1];
  (other == "cpu" and pending or it)("refuses members on different devices", function()
    support.assert_raises("member 1 is on cpu and member 2 on " .. other, function()
      gt.fit_all({ line "cpu", line(other) }, ONE, with {})
    end)
  end)

  it("passes on a callback's error, and leaves every member after a whole epoch", function()
    local a, b, problem = line "cpu", line "cpu", {}
    local options = with { epochs = 5, optimizer = sgd(0.25) }
    function options.on_epoch(record) if record.epoch == 2 then error(problem) end end
    assert.equal(problem, select(2, pcall(gt.fit_all, { a, b }, ONE, options)))
    assert.same({ { 0.75 }, { 0.5 } }, { values(a), values(b) })
  end)

  it("refuses an edit of one member by another's callback", function()
    local a, b = line "cpu", line "cpu"
    local function on_epoch(_, g) if g == b then a:output(a:outputs()[1] + 1) end end
    support.assert_raises("member 1 may only be edited in its own on_epoch", function()
      gt.fit_all({ a, b }, ONE, with { epochs = 2, on_epoch = on_epoch })
    end)
  end)

  local ENDLESS = [[
    local gt, members = require "gtrain", {}
    for i = 1, 3 do
      members[i] = gt.graph()
      members[i]:output(members[i]:param(0) * members[i]:input(1)[1])
    end
    -- Each step takes exactly 1 from the parameter.
    local options = { loss = gt.loss.custom(function(_, p) return p[1] end), optimizer = gt.optim.sgd { lr = 1 } }
    local data = { x = gt.ones(50000) }
    options.batch_size, options.epochs = 1, 300
    print("ended", pcall(gt.fit_all, members, data, options))
    for _, g in ipairs(members) do io.write(g:get_params()[1] % 50000 == 0 and "whole " or "partial ") end
    options.epochs = 1
    gt.fit_all(members, { x = { 1 } }, options)]]

  it("draws one bar, stops at Ctrl-C after whole epochs, and ends on one line", function()
    local session <close> = on_terminal { "--device", "cpu", "-e", ENDLESS }
    session:expect "members 0/3"
    session:expect " left"
    session:type "\3"
    local output, status = session:finish()
    assert.equal(0, status, output)
    assert.matches("ended\tfalse\tinterrupted!\n", output)
    assert.matches("whole whole whole ", output)
    assert.matches("3 members  loss %S+ to %S+  %S+ m?s\n", output)
  end)

  jobs.it("spreads members over ranks, which all get what one process does", function()
    local alone, shared = support.temporary_folder(), support.temporary_folder()
    assert.equal(0, select(2, support.run { "--device", "cpu", "spec/distributed/population.lua", alone }))
    local output = jobs.succeed(2, { "--device", "cpu", "spec/distributed/population.lua", shared })
    local expected = support.read_file(alone .. "/0.json")
    assert.matches("the loss is not finite", expected)
    for rank = 0, 1 do assert.equal(expected, support.read_file(("%s/%d.json"):format(shared, rank))) end
    assert.matches("rank 0 trained:\t1\t3\tnil\t5", output)
    assert.matches("rank 1 trained:\tnil\tnil\t4\tnil", output)
    for _, pattern in ipairs {
      "raised\t[^\n]*a callback's error", "edited\t[^\n]*was edited, which the other ranks cannot follow",
      "differed\t[^\n]*ranks 0 and 1 have different members", "rewired\t[^\n]*cannot follow rewire",
    } do
      assert.equal(2, select(2, output:gsub(pattern, "")), output)
    end
  end)
end)
