-- A custom loss that is written inside a loop adds the same nodes again and again. Each time they are taken back, and
-- the first ones serve, so the graph does not grow and its programs stay.
local core = require "gtrain.core"
local ends = require "gtrain.ends"
local layers = require "gtrain.layers"

local formulas = {}

---The nodes that one call of a loss's function added.
---@class gtrain.loss.Formula
---@field first integer
---@field count integer
---@field node integer The id of the result.
---@field version integer Grows when it gets another loss's constants.
---@field pins integer While above 0, a fit is using it, and it keeps its constants.
---@field is_kept? boolean It does so for good.
---@field unread_until? integer No node before this id reads it.
---@field last_build? gtrain.loss.Build Losses that need the same one share it.

local REMEMBERED = 64 -- the copies of more formulas than a graph keeps programs for
local COPIES = 3 -- of one formula with different constants; further ones take turns in the last

---@return { [integer]: gtrain.loss.Formula, runs: table }
---@return integer switches
local function remembered(g)
  local state, wiring, switches = core.state(g), ends.structure(g, "loss")
  if not state.formulas or state.formulas.wiring ~= wiring then state.formulas = { wiring = wiring, runs = {} } end
  return state.formulas, switches
end

-- Gives an earlier formula that can stand for the new one, and whether its constants differ.
local function find_earlier(g, list, mark, first, count, node)
  local copies, spare = 0, nil
  for i = 1, #list do
    local old = list[i]
    local result = node < first and node or node - first + old.first
    if old.count == count and old.node == result and old.first + old.count <= first then
      local same_ops, same_constants = core.compare_formula(g, mark, old.first)
      if same_constants then return old, false end
      copies = copies + (same_ops and 1 or 0)
      if same_ops and old.pins == 0 and not old.is_kept then spare = old end
    end
  end
  if not spare or copies < COPIES and spare.version == 0 then return nil end
  spare.is_kept = not core.may_take_formula(g, mark, spare.first, spare.unread_until or spare.first + count)
  spare.unread_until = first
  return not spare.is_kept and spare or nil, true
end

-- So that the ones that are forgotten have gone unused for longest.
local function move_to_end(list, formula)
  for i = 1, #list - 1 do
    if list[i] == formula then list[i], list[i + 1] = list[i + 1], formula end
  end
end

---Calls `build` on the further arguments, and gives the node that stands for its result.
---@param g gtrain.graph
---@param build fun(...): gtrain.node
---@param ... any
---@return gtrain.node
---@return gtrain.loss.Formula? formula nil if the nodes cannot be shared.
function formulas.add(g, build, ...)
  local list = remembered(g) -- before there are new slots, which it would hash
  local mark = core.mark(g)
  local calls <close> = layers.transaction(g)
  calls.done = true
  local node = build(...)
  local first, count = core.formula_since(g, mark)
  if not first or count == 0 then return node end
  local id = node:id()
  local old, differs = find_earlier(g, list, mark, first, count, id)
  if old then
    core.merge_formula(g, mark, old.first)
    calls.done, old.version = false, old.version + (differs and 1 or 0)
    if differs then old.last_build = nil end
    move_to_end(list, old)
    return old.last_build and old.last_build.node or core.node(g, old.node), old
  end
  local new = { first = first, count = count, node = id, version = 0, pins = 0 }
  list[#list + 1] = new
  if #list > REMEMBERED then table.remove(list, 1) end
  return node, new
end

---For a run that would only add this formula again. Fails if it has had other constants since `version`.
---@param g gtrain.graph
---@param formula gtrain.loss.Formula
---@param version integer
---@return boolean
function formulas.use_again(g, formula, version)
  local list = core.state(g).formulas --[[@as table]]
  if formula.version ~= version then return false end
  if list[#list] ~= formula then move_to_end(list, formula) end
  return list[#list] == formula
end

---A table for what is known of the runs that gave the formulas, which lasts as long as those do.
---@param g gtrain.graph
---@return table
---@return integer switches From `ends.structure`.
function formulas.runs(g)
  local list, switches = remembered(g)
  return list.runs, switches
end

---Those that have any of these nodes keep their constants for good.
---@param g gtrain.graph
---@param nodes gtrain.node[]
function formulas.keep(g, nodes)
  for _, formula in ipairs(core.state(g).formulas or {}) do
    for _, node in ipairs(nodes) do
      formula.is_kept = formula.is_kept or node:id() >= formula.first and node:id() < formula.first + formula.count
    end
  end
end

---For when all slots have gone back to earlier values: a formula that losses take turns in may have old constants.
---@param g gtrain.graph
function formulas.distrust_constants(g)
  for _, formula in ipairs((remembered(g))) do formula.version = formula.version + (formula.version > 0 and 1 or 0) end
end

---As plain data. A resumed run must share what this one would, or it would draw other random numbers.
---@param g gtrain.graph
---@return integer[][]?
function formulas.describe(g)
  local plain = {}
  for i, f in ipairs((remembered(g))) do plain[i] = { f.first, f.count, f.node, f.is_kept and 1 or 0, f.version } end
  return plain[1] and plain
end

---The reverse, in a graph with the same ids.
---@param plain integer[][]
---@param g gtrain.graph
function formulas.restore(plain, g)
  local list = remembered(g)
  for i, f in ipairs(plain) do
    list[i] = { first = f[1], count = f[2], node = f[3], is_kept = f[4] == 1, version = f[5], pins = 0 }
  end
end

---The one whose result this is, if any.
---@param g gtrain.graph
---@param id integer
---@return gtrain.loss.Formula?
function formulas.find(g, id)
  for _, formula in ipairs((remembered(g))) do
    if formula.node == id then return formula end
  end
end

return formulas
