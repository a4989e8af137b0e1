-- A run's data as a list of terms. They train as one table, in which their columns lie side by side.
local check = require "gtrain.check"
local core = require "gtrain.core"
local ends = require "gtrain.ends"
local losses = require "gtrain.loss"
local metrics = require "gtrain.metrics"
local Term = require "gtrain.term"

local terms = {}

---One of several losses that train together. The loss of the run is the weighted sum of theirs.
---
---A record's `loss` is the mean of that sum over the epoch's steps. `NAME_loss` is unweighted, and comes from an extra
---pass after the epoch. Metrics are computed on the first term. If a function gives the terms, a run that is resumed
---within an epoch finishes it with the losses and views of epoch 1.
---@class gtrain.Term: gtrain.Examples
---@field loss? gtrain.LossLike By default that of the run.
---@field weight? number 1 by default.
---@field view? gtrain.view The ends that `x` and `y` are for; by default those of the run.
---@field name? string Its loss is in the history as `NAME_loss`. By default "term1", "term2" and so on.

---@alias gtrain.Data gtrain.Examples|gtrain.Term[]

local function is_list(data) return data.x == nil and #data > 0 end

local function is_term(item) return type(item) == "table" and #item == 0 and next(item) ~= nil end

-- Plain data may have fields of the script's own, so only those that look like a slip are refused.
local function check_no_term_settings(data, what)
  if data.weights == nil and (type(data.weight) == "table" or core.type_name(data.weight) == "gtrain.tensor") then
    check.fail("%s has the field 'weight'; a weight for each row goes in 'weights'", what)
  end
  if core.type_name(data.view) == "gtrain.view" then
    check.fail("%s has a view, as only a term may; put it in a list, as in { data }", what)
  end
end

---@param data any
---@param what string
function terms.check(data, what)
  local fits = type(data) == "table" and (not is_list(data) or is_term(data[1]))
  check.that(fits, data, what, "a table with the fields x and y")
  if not is_list(data) then return check_no_term_settings(data, what) end
  check.only_items(data, what)
  for i = 2, #data do
    check.that(is_term(data[i]), data[i], ("%s: term %d"):format(what, i), "a table with the fields x and y")
  end
end

---@param data gtrain.Data
---@return gtrain.Term[]
function terms.examples(data) return is_list(data) and data or { data } end

local function default_name(number) return ("term%d"):format(number) end

---The names of its terms; none for plain data.
---@param data gtrain.Data
---@return string[]
function terms.names(data)
  local names = {}
  for i, item in ipairs(is_list(data) and data or {}) do names[i] = tostring(item.name or default_name(i)) end
  return names
end

local TERM_FIELDS = { "x", "y", "weights", "loss", "weight", "view", "name" }

local function check_settings(item, number, g, what, taken)
  if not item.encoding then check.options(item, what, TERM_FIELDS) end -- a table from a file has more
  local name = check.optional(item.name, what .. ": name", "string") or default_name(number)
  local is_name = name:find '^[^,"\0-\31]+$' and name ~= "val" and not name:find "^val_"
  check.that(is_name, name, what .. ": name", 'text without commas or quotes, and not "val"')
  if taken[name] then check.fail("%s: there is already a term named %q", what, name) end
  taken[name] = true
  local view = item.view ~= nil and core.state(check.type(item.view, what .. ": view", "gtrain.view")) or nil
  if view and view.graph ~= g then check.fail("%s: the view is of another graph", what) end
  local weight = item.weight == nil and 1 or check.number(item.weight, what .. ": weight", 0)
  return name, weight, item.loss ~= nil and losses.check(item.loss, what) or nil, view
end

---What a term has unless it says otherwise.
---@class gtrain.terms.Defaults
---@field graph gtrain.graph
---@field view? gtrain.ends.View
---@field loss? gtrain.loss

---Makes `list` hold the data as it is now.
---@param list gtrain.term.Term[]
---@param data gtrain.Data
---@param defaults gtrain.terms.Defaults
---@param encoding? table For the tables of terms without a view.
---@param what string For errors in the run.
---@param what_data string For errors in the data.
---@return boolean changed
function terms.take(list, data, defaults, encoding, what, what_data)
  local items, taken = terms.examples(data), {}
  local changed = #list ~= #items
  while #list > #items do table.remove(list):release() end
  for i, item in ipairs(items) do
    local suffix, name, weight, loss, view = "", nil, 1, nil, nil
    if items == data then
      suffix = ": term " .. i
      name, weight, loss, view = check_settings(item, i, defaults.graph, what_data .. suffix, taken)
    end
    loss, view = loss or defaults.loss or losses.check(nil, what .. suffix), view or defaults.view
    local term = list[i] or Term.new(what)
    changed = changed or term.name ~= name or term.weight ~= weight or term.loss ~= loss or term.view ~= view
    list[i], term.what, term.name, term.weight, term.loss, term.view = term, what .. suffix, name, weight, loss, view
    local own_encoding = encoding
    if view then own_encoding = ends.encoding(defaults.graph, view) end
    changed = term:take(item, own_encoding, what_data .. suffix) or changed
  end
  return changed
end

---What the core takes for a single call on `x` and `y`.
---@param loss gtrain.loss
---@param g gtrain.graph
---@param x any
---@param y any
---@param what string
---@param view? gtrain.ends.View
---@return any x
---@return any y
---@return table description
---@return integer? rows If the data has been checked on the way.
function terms.bind(loss, g, x, y, what, view)
  if not core.state(loss).ignore then
    local description, rows
    x, y, description, rows = losses.build(loss, g, x, y, what, view)
    return x, y, ends.describe(view, description, what) --[[@as table]], rows
  end
  local term = Term.new(what) -- which weighs each row by its labels that count
  term.loss, term.view, term.given = loss, view, { x = x, y = y }
  term:bind(g)
  local description
  x, y, description = term:alone()
  return x, y, description
end

---Whether they need no more than the first one's own table.
---@param list gtrain.term.Term[]
---@return boolean
function terms.is_single(list) return #list == 1 and list[1].weight == 1 end

---The table that they train on. It has the rows of the longest; the others repeat, with weights that make up for it.
---@param list gtrain.term.Term[] All bound.
---@return { x?: gtrain.tensor, y?: gtrain.tensor }
---@return integer rows
function terms.join(list)
  if terms.is_single(list) then
    local x, y = list[1]:alone()
    return { x = x, y = y }, list[1].rows
  end
  local rows, xs, ys, what, dtype = 0, {}, {}, list[1].what, list[1].dtype
  for _, term in ipairs(list) do rows = math.max(rows, term.rows) end
  local function add(parts, tensor, own) table.move({ tensor, own }, 1, tensor and 2 or 0, #parts + 1, parts) end
  for _, term in ipairs(list) do
    add(xs, term.given.x, term.rows)
    add(ys, term.given.y, term.rows)
    add(ys, core.row_weights(term:row_weights(), term.rows, rows, term.weight, term.what, dtype), rows)
  end
  local x = xs[1] and core.join_columns(xs, rows, what, dtype)
  return { x = x, y = core.join_columns(ys, rows, what, dtype) }, rows
end

---The core's description of a run on that table.
---@param list gtrain.term.Term[]
---@return table
function terms.describe(list)
  if terms.is_single(list) then return (select(3, list[1]:alone())) end
  local parts = {}
  for i, term in ipairs(list) do parts[i] = term:describe() end
  return setmetatable({ terms = parts }, { __index = list[1].bound })
end

---The nodes that they train through, beside the graph's outputs; nil if there are none, or an edit has made them stale.
---@param list gtrain.term.Term[]
---@param g gtrain.graph
---@return gtrain.node[]?
function terms.roots(list, g)
  local nodes = {}
  for _, term in ipairs(list) do
    if not term:add_roots(g, nodes) then return nil end
  end
  return nodes[1] and nodes
end

---Raises if a metric and a term's loss would have one field of the scores.
---@param list gtrain.term.Term[]
---@param wanted gtrain.metrics.Metric[]
---@param what string
function terms.check_names(list, wanted, what)
  for _, metric in ipairs(wanted) do
    for _, term in ipairs(list) do
      if term.name and metric.name == term.name .. "_loss" then
        check.fail("%s: the metric %s has the name of the loss of the term %q", what, metric.name, term.name)
      end
    end
  end
end

---The first term's scores, with the loss of all together, and each named one's as `NAME_loss`.
---@param list gtrain.term.Term[] All bound.
---@param g gtrain.graph
---@param wanted gtrain.metrics.Metric[]
---@param what string
---@param copies? { x: any, y: any } Of a single term's table.
---@return table<string, number>
function terms.evaluate(list, g, wanted, what, copies)
  terms.check_names(list, wanted, what)
  local scores, total = nil, 0
  for _, term in ipairs(list) do
    local x, y, description = term:alone()
    if copies then x, y = copies.x, copies.y end
    local own = metrics.evaluate(scores and {} or wanted, what, g, x, y, description)
    scores, total = scores or own, total + (term.weight > 0 and term.weight * own.loss or 0)
    if term.name then scores[term.name .. "_loss"] = own.loss end
  end
  scores.loss = total
  return scores
end

return terms
