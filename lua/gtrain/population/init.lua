-- Populations: many graphs in one call.
local core = require "gtrain.core"
local ends = require "gtrain.ends"
local give_options = require "gtrain.population.options"
local members = require "gtrain.population.members"
local outcome = require "gtrain.population.outcome"
local progress = require "gtrain.progress"
local spread = require "gtrain.population.spread"
local training = require "gtrain.population.fit"
local turns = require "gtrain.population.turns"

local population = {}

---A list of a member's `gtrain.EpochRecord`s.
---@class gtrain.History
---@field error? string Why the member diverged, if it did. The list then has the epochs before that.

-- Also for a member that another rank trained, or that diverged at once.
local function remember_run(member)
  local run, state = member.run, core.state(member.graph)
  local owner = member.view or state
  owner.last_loss, state.encoding = run.settings.loss or owner.last_loss, run.encoding or state.encoding
end

---Trains each member as `fit` would have, had it been called in place of this. A member whose loss stops being finite
---keeps the parameters of its last whole epoch and gets `history.error`; the others go on. There must be at least one
---member. All are checked before any trains, and an error names the member.
---@param list gtrain.Member[] All on one device.
---@param data? gtrain.Data|fun(epoch: integer, member: integer): gtrain.Data For those without their own.
---@param options gtrain.FitOptions Without `checkpoint`, `resume` and `log`. The optimizer is copied for each.
---  `progress` shows one bar, and a record's `seconds` include waiting for other members.
---@return gtrain.History[] histories
function population.fit_all(list, data, options)
  ---@type any
  local all <close> = setmetatable(members.check(list, "fit_all"), training.stopper)
  give_options(all, data, options)
  local reporter <close> = progress.new(core.rank() == 0 and (options or {}).progress, 1, 1)
  for _, member in ipairs(all) do training.begin(member) end
  local function work(own, is_shared)
    for _, member in ipairs(is_shared and own or {}) do member.fingerprint = core.fingerprint(member.graph) end
    training.run(own, #all, reporter)
  end
  spread.run(all, { what = "fit_all", work = work, pack = outcome.pack, unpack = outcome.unpack })
  local histories = {}
  for i, member in ipairs(all) do
    remember_run(member)
    histories[i] = member.run.history
  end
  reporter:members(histories)
  return histories
end

local closer = {
  __close = function(list)
    for _, member in ipairs(list) do
      if member.thread then coroutine.close(member.thread) end
    end
  end,
}

local function ask_each(list, what, ask, receive)
  ---@type any, any[]
  local all <close>, results = setmetatable(members.check(list, what), closer), {}
  local function advance(member)
    local is_sound, problem = turns.advance(member)
    if not is_sound then members.blame(member, what, problem) end
  end
  local function work(own)
    for _, member in ipairs(own) do turns.give(member, function() results[member.number] = ask(member) end) end
    turns.run(own, { advance = advance, size = #all })
  end
  spread.run(all, {
    what = what, work = work,
    pack = function(member) return { value = results[member.number] } end,
    unpack = function(member, result) results[member.number] = receive(result.value, member) end,
  })
  return results
end

---Each member's `predict`.
---@param list gtrain.Member[] A member's `data` is its own `x`, or a table with one.
---@param x? gtrain.TensorLike
---@return gtrain.tensor[]
function population.predict_all(list, x)
  local function x_of(member)
    local data = member.data
    if data == nil then return x end
    return type(data) == "table" and data.x or data
  end
  local function receive(outputs, member)
    local given = x_of(member)
    return core.type_name(given) == "gtrain.tensor" and outputs:to(given:device()) or outputs
  end
  local function predict(member)
    return turns.predict(member.graph, x_of(member), ends.describe(member.view, nil, "predict"))
  end
  return ask_each(list, "predict_all", predict, receive)
end

---Each member's `evaluate`. A member that has diverged may have scores that are not finite.
---@param list gtrain.Member[]
---@param data? gtrain.Data For those without their own.
---@param loss? gtrain.LossLike|gtrain.EvaluateOptions By default the last one that each was fitted with.
---@param options? gtrain.EvaluateOptions
---@return table<string, number>[]
function population.evaluate_all(list, data, loss, options)
  local function evaluate(member)
    return member.model:evaluate(member.data == nil and data or member.data, loss, options)
  end
  return ask_each(list, "evaluate_all", evaluate, function(scores) return scores end)
end

return population
