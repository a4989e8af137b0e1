-- Changes a call's arguments while it runs: from a finaliser, at each point in turn where the collector can run.
-- The call must see the old items or the new ones, or raise. A finaliser may read, run, save and close a graph. A
-- resurrected tensor or graph is still closed, but a call that is using it keeps the memory.
-- usage: gtrain meddling.lua FOLDER CASE. Prints each different outcome once, in sorted order.
local gt = require "gtrain"

local folder, chosen = ...

-- Each gives a call, the finaliser's change if any, and perhaps a function that puts pcall's results into words.
local cases = {}

local function row(g) return table.concat(g:predict { { 1, 2 } }:totable()[1], " ") end

local function of_nodes(call, spoil)
  return function()
    local g = gt.graph { device = "cpu", engine = "reference" }
    local x = g:input(2)
    local list, item, before = { 3, x[1], x[2] }, spoil(), g:size().nodes
    return function() return call(g, list) end, function() list[3] = item end, function(succeeded, node)
      if not succeeded then return assert(g:size().nodes == before, "a refused call left nodes") and node end
      if node then g:output(node) end
      return row(g)
    end
  end
end

local function sum(_, list) return gt.sum(list) end

cases.sum = of_nodes(sum, function() end)
cases.foreign = of_nodes(sum, function() return gt.graph():input(5000)[5000] end)
cases.dot = of_nodes(function(_, list) return gt.dot({ 1, 1, 2 }, list) end, function() return "text" end)
cases.max = of_nodes(function(_, list) return gt.max(list) end, function() return io.stdout end)
cases.output = of_nodes(function(g, list) g:output(list) end, function() end)
cases.loss = of_nodes(function(_, list) return gt.loss.mse()({ 0, 1, 2 }, list) end, function() end)

function cases.weak()
  local g = gt.graph()
  local list, kept = setmetatable({}, { __mode = "v" }), g:input(2)
  list[1], list[2] = kept[1], kept[2]
  return function() return gt.sum { g:const(0), gt.sum(list) }:op() end, function() kept[2] = nil end
end

function cases.cat()
  local list, large = { gt.ones(2), gt.ones(2) }, gt.ones(100000)
  return function() return gt.cat(list):sum() end, function() list[2] = large end
end

function cases.cat_rows()
  local list = { { { 1, 1 } }, { { 1, 1 } } }
  local rows = gt.ones { 300, 2 }:totable()
  return function() return gt.cat(list):sum() end, function() table.move(rows, 1, #rows, 1, list[2]) end
end

function cases.tensor()
  local rows = { { 1, 1 }, { 1, 1 } }
  return function() return gt.tensor(rows):sum() end, function() rows[2] = { 1, 1, 1 } end
end

function cases.type_name()
  local class = { __name = ("long"):rep(20) }
  local rows = { { 1, setmetatable({}, class) } }
  return function() return gt.tensor(rows) end, function() class.__name = nil end
end

local function matrices_of_sum()
  local g = gt.graph()
  g:output(gt.sum(g:input(2)))
  return g:matrices()
end

local ON_HOST = { device = "cpu", engine = "reference" }

function cases.conn()
  local matrices = matrices_of_sum()
  local dense = matrices.conn:todense()
  matrices.conn = dense
  return function() return gt.from_matrices(matrices, ON_HOST) end, function()
    for i = 1, #dense do dense[i] = { 1, 1, 1 } end
  end, function(succeeded, g) return succeeded and row(g) or g end
end

-- Here the change comes from __index, where `close` frees at once.
function cases.fields()
  local matrices = matrices_of_sum()
  local proxy = setmetatable({}, { __index = function(_, name)
    if name == "conn" then matrices.op_type:close() end
    return matrices[name]
  end })
  return function() return row(gt.from_matrices(proxy, ON_HOST)) end
end

function cases.by_hand()
  local tensor = gt.ones { 3, 2 }
  return function() return #tensor:totable() end, function() getmetatable(tensor).__gc(tensor) end
end

function cases.labels()
  local g = gt.sequential { input_dim = 1, device = "cpu", gt.DenseMat { units = 2 } }
  local data = { x = gt.zeros { 2, 1 }, y = gt.ones(2) }
  return function() return type(g:evaluate(data, "cross_entropy").loss) end, function() data.y[2] = 1e9 end
end

function cases.categories()
  local path = folder .. "/table.csv"
  assert(io.open(path, "w")):write("kind,y\na,1\nb,2\nc,3\n"):close()
  local options = { like = gt.data.csv(path, { target = "y" }) }
  local all = { "a", "b", "c" } -- when words are matched, but not when x is sized
  options.like.encoding.features[1].categories = setmetatable({ "a" }, {
    __index = function(_, i) return debug.traceback():find "categories.lua" and all[i] or nil end,
  })
  return function() return gt.data.csv(path, options).x:sum() end
end

function cases.cat_shorter()
  local list, small = { gt.ones(2), gt.ones(2) }, gt.ones(1)
  return function()
    local joined = gt.cat(list)
    return joined:sum() / #joined
  end, function() list[2] = small end
end

-- Gives back an object whose own __gc is still to come, after `delay` others. Collects in the smallest steps.
local function revived(make, delay)
  local kept
  collectgarbage "stop"
  do
    local holder = { make() }
    for _ = 1, delay do setmetatable({}, { __gc = function() end }) end
    setmetatable(holder, { __gc = function() kept = holder[1] end })
  end
  collectgarbage("incremental", 200, 1, 1)
  repeat collectgarbage("step", 0) until kept
  return kept
end

local function network() return gt.sequential { input_dim = 20, gt.DenseMat { units = 10 } } end

local read_after = {}
for i = 1, 100 do read_after["b" .. i] = { 1 } end

local function write_and_sum(tensor)
  local path = folder .. "/revived.safetensors"
  read_after.a = tensor
  local written, problem = pcall(gt.write, path, read_after)
  read_after.a = nil
  assert(written, problem)
  return gt.read(path).a:sum()
end

-- Each makes an object and uses it.
local revivals = {
  revived_tensor = { function() return gt.ones { 100, 2 } end, function(tensor) return #tensor:totable() end },
  revived_row = { function() return gt.ones { 2, 100, 2 }[1] end, function(part) return #part:totable() end },
  revived_graph = { network, function(g) return #g:matrices().op_type > 0 end },
  revived_write = { function() return gt.ones(100) end, write_and_sum },
}

local function revive(case, moment)
  local object = revived(case[1], 10 * moment) -- Lua runs ten finalisers a step
  collectgarbage "restart"
  local succeeded, result = pcall(case[2], object)
  collectgarbage("incremental", 200, 100, 13)
  collectgarbage()
  return succeeded and tostring(result) or result:match "is closed" or result, moment < 20
end

-- Gives the outcome, and whether the call lasted until the change.
local function meddle(case, moment)
  local call, change, describe = case()
  local left, over = moment, not change
  local metatable = {}
  function metatable.__gc()
    if over then return end
    left = left - 1
    if left == 0 then change() else setmetatable({}, metatable) end
  end
  collectgarbage("incremental", 1, 1000, 30) -- a whole collection at every chance
  collectgarbage()
  setmetatable({}, metatable)
  local succeeded, result = pcall(call)
  over = true
  collectgarbage("incremental", 200, 100, 13)
  if describe then result = describe(succeeded, result) end
  return tostring(result):gsub("^[^ ]+:%d+: ", ""), left == 0
end

local outcomes, seen, attempt = {}, {}, cases[chosen] and meddle or revive
for moment = 1, math.huge do
  local outcome, goes_on = attempt(cases[chosen] or revivals[chosen], moment)
  if not seen[outcome] then seen[outcome], outcomes[#outcomes + 1] = true, outcome end
  if not goes_on then break end
end
table.sort(outcomes)
print(table.concat(outcomes, "\n"))
