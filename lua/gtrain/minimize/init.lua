-- Second-order fitting on all rows at once, of one graph or of a population.
local check_options = require "gtrain.minimize.options"
local core = require "gtrain.core"
local formulas = require "gtrain.loss_formulas"
local members = require "gtrain.population.members"
local progress = require "gtrain.progress"
local Run = require "gtrain.minimize.run"
local spread = require "gtrain.population.spread"

local minimize = {}

local CALL_SECONDS = 0.1

local noticed = {}

-- A notice is about the machine, so once is enough.
---@param run gtrain.minimize.Run
local function pass_on_notice(run, reporter)
  if not run.notice or noticed[run.notice] or core.rank() > 0 then return end
  noticed[run.notice] = true
  reporter:notice("gtrain: " .. run.notice)
end

---@param g gtrain.graph
---@param view? gtrain.ends.View
---@param data gtrain.Data|fun(draw: integer): gtrain.Data
---@param options? gtrain.MinimizeOptions
---@return gtrain.MinimizeResult
function minimize.one(g, view, data, options)
  core.check_graph(g, "minimize")
  local settings, reports = check_options(options, "minimize"), core.rank() == 0
  local run <close> = Run.new(g, view, data, settings)
  local reporter <close> = progress.new(reports and settings.progress, 1, 1)
  run:prepare()
  while not run.result do
    core.minimize({ run }, CALL_SECONDS)
    pass_on_notice(run, reporter)
    reporter:update_iterations(run.iterations, settings.iterations, run.loss)
    run:advance()
  end
  if reports and not run.result.converged then reporter:notice("minimize did not converge: " .. run.result.reason) end
  return run.result
end

local WHAT = "minimize_all"

local function begin(member, data, settings)
  for _, name in ipairs { "validation", "optimizer" } do
    if member[name] ~= nil then members.blame(member, WHAT, name .. " is for fit_all") end
  end
  if settings.on_step then
    settings = setmetatable({ on_step = members.with_number(settings.on_step, member.number) }, { __index = settings })
  end
  if member.data ~= nil then data = member.data end
  member.run = Run.new(member.graph, member.view, members.with_number(data, member.number), settings)
end

local function call(member, method)
  local succeeded, problem = members.call(member, pcall, method, member.run)
  if not succeeded then members.blame(member, WHAT, problem) end
end

-- Only so many are under way at once, since each has copies of its graph until it ends.
local function work_off(list, reporter)
  local width, active, started = list[1] and core.members_at_once(list[1].graph) or 0, {}, 0
  while started < #list or #active > 0 do
    while started < #list and #active < width do
      started = started + 1
      active[#active + 1] = list[started]
      call(list[started], Run.prepare)
    end
    local requests, going_on = {}, {}
    for i, member in ipairs(active) do requests[i] = member.run end
    core.minimize(requests, CALL_SECONDS)
    for _, member in ipairs(active) do
      pass_on_notice(member.run, reporter)
      if member.run.has_run then call(member, Run.advance) end
      if not member.run.result then going_on[#going_on + 1] = member end
    end
    active = going_on
    reporter:update_members(started - #active, #list, (started - #active) / #list)
  end
end

-- Numbers that need not be finite go as a tensor.
local function pack(member)
  local result, ids, numbers = member.run.result, {}, { member.run.result.loss }
  for node, standard_error in pairs(result.errors or {}) do
    ids[#ids + 1], numbers[#numbers + 1] = node:id(), standard_error
  end
  return {
    converged = result.converged, reason = result.reason, iterations = result.iterations, ids = result.errors and ids,
    numbers = core.tensor(numbers, { device = "cpu", dtype = "float64" }), values = core.slot_values(member.graph),
  }
end

local function unpack(member, sent)
  local g, numbers = member.graph, sent.numbers:totable()
  local result = { converged = sent.converged, reason = sent.reason, iterations = sent.iterations, loss = numbers[1] }
  result.errors = sent.ids and {}
  for i, id in ipairs(sent.ids or {}) do result.errors[core.node(g, id)] = numbers[i + 1] end
  core.set_slot_values(g, sent.values)
  formulas.distrust_constants(g)
  member.run.result = result
  member.run:remember()
end

local closer = {}

function closer.__close(list)
  for _, member in ipairs(list) do
    if member.run then member.run:close() end
  end
end

---Each member's `minimize`. One that does not converge says why in its result; the others go on.
---@param list gtrain.Member[] All on one device.
---@param data? gtrain.Data|fun(draw: integer, member: integer): gtrain.Data For those without their own.
---@param options? gtrain.MinimizeOptions `on_step` also gets the member's number.
---@return gtrain.MinimizeResult[]
function minimize.all(list, data, options)
  ---@type any
  local all <close> = setmetatable(members.check(list, WHAT), closer)
  local settings, reports = check_options(options, WHAT), core.rank() == 0
  local reporter <close> = progress.new(reports and settings.progress, 1, 1)
  for _, member in ipairs(all) do begin(member, data, settings) end
  spread.run(all, { what = WHAT, work = function(own) work_off(own, reporter) end, pack = pack, unpack = unpack })
  local results, failures = {}, 0
  for i, member in ipairs(all) do
    results[i], failures = member.run.result, failures + (member.run.result.converged and 0 or 1)
  end
  if reports and failures > 0 then
    reporter:notice(("%s: %d of %d members did not converge"):format(WHAT, failures, #all))
  end
  return results
end

return minimize
