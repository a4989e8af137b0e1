-- gt.map and gt.scan. The function runs once, on placeholders, and src/graph/body.h repeats the nodes that it made.
local check = require "gtrain.check"
local core = require "gtrain.core"
local layers = require "gtrain.layers"
local lists = require "gtrain.list"
local reach = require "gtrain.reach"

local repeats = {}

---From this many nodes in all its instances, a body is stored once. Any repeat makes each reading of the wiring slower.
repeats.fewest_stored_nodes = 1 << 14

---The nodes that a function is adding, for as long as it runs.
---@class gtrain.repeat.Body
---@field graph gtrain.graph
---@field handle userdata
---@field called table<gtrain.layers.State, true> The layers that recorded a call in it.
---@field outer? gtrain.repeat.Body
---@field done? boolean
---@field closed? boolean

-- A body that a suspended coroutine has left open inside this one goes with it.
local function close(body)
  local state = core.state(body.graph)
  while not body.closed do
    local innermost = state.body
    core.close_body(body.graph, innermost.handle, innermost.done)
    state.body, innermost.closed = innermost.outer, true
  end
end

local body_metatable = { __close = close }

-- Each layer's calls in the body are the last of its list. `places` tells where each further instance has them.
local function record_calls(body, count, places, stride, offset)
  for layer in pairs(body.called) do
    local calls = layer.calls
    local first, last = #calls + 1, #calls
    while places[calls[first - 1]] do first = first - 1 end
    for copy = 0, count - 2 do
      for i = first, last do calls[#calls + 1] = offset + copy * stride + places[calls[i]] end
    end
    if body.outer then body.outer.called[layer] = true end
  end
end

-- `build` gets the placeholders of the state and of an item in one list, and gives the next state and the outputs so.
local function run(g, what, count, state, items, build)
  local graph_state = core.check_graph(g, what)
  local transaction <close> = layers.transaction(g)
  local body <close> =
    setmetatable({ graph = g, handle = core.new_body(), called = {}, outer = graph_state.body }, body_metatable)
  graph_state.body = body
  -- A custom loss is compared with earlier ones, node by node.
  local fewest_stored = graph_state.loss_scope and -1 or repeats.fewest_stored_nodes
  local results = build(core.open_body(g, body.handle, what, count, state, items, fewest_stored))
  if graph_state.body ~= body then check.fail("%s: another coroutine used gt.map or gt.scan on the graph", what) end
  local last_state, outputs, places, stride, offset = core.repeat_body(g, body.handle, what, results)
  record_calls(body, count, places, stride, offset)
  body.done, transaction.done = true, true
  return last_state, outputs
end

local function check_function(fn, what)
  local is_callable = type(fn) == "function" or core.type_name(fn) == "gtrain.layer"
  check.that(is_callable, fn, what .. ": the first argument", "a function or a layer")
end

-- A lone node or number has no dimensions.
local function read(value, what)
  if lists.is_scalar(value) then return { value }, {}, core.graph_of({ value }, what) end
  local is_list = type(value) == "table" or core.type_name(value) == "gtrain.tensor"
  check.that(is_list, value, what, "a list or a node")
  local flat, shape, g = lists.read(value, what)
  if #flat == 0 then check.fail("%s is empty", what) end
  return flat, shape, g
end

-- Gives the shape of one item.
local function read_items(x, what)
  check.that(not lists.is_scalar(x), x, what, "a list")
  local flat, shape, g = read(x, what)
  return flat, table.remove(shape, 1), shape, g
end

local function take(nodes, offset, size, shape)
  return #shape == 0 and nodes[offset + 1] or lists.shaped(lists.part(nodes, offset, size), shape)
end

-- With numbers alone, the graph is the one that the function reads.
local function graph_for(fn, what)
  local g = reach.only_graph(fn)
  return g or check.fail("%s: all items are numbers, and the function does not use the nodes of one graph, so " ..
    "there is no graph to add to; use g:range or g:const", what)
end

---Applies `fn` to item `i` of each list's first dimension, for every `i`, and stacks what it gives. `fn` runs once, on
---placeholders, and the graph is that of the plain loop, except that all items share the parameters and
---constants that `fn` makes.
---
---`fn` may read outside nodes, call layers and `gt.grad`, and nest. It may not add inputs, set outputs, or edit or run
---the graph. If it raises, the graph and its layers are unchanged. Of the node handles that it makes, only its results
---and parameters stay usable. If all items are numbers, the graph is the one whose nodes or layers `fn` refers to.
---@param fn gtrain.layer|fun(item: any, ...: any): any It gets lists, or nodes from lists of one dimension.
---@param x gtrain.Nodes
---@param ... gtrain.Nodes Further lists, with the same first dimension.
---@return gtrain.list
function repeats.map(fn, x, ...)
  check_function(fn, "gt.map")
  local given, arguments, count, g = table.pack(x, ...), {}, nil, nil
  for k = 1, given.n do
    local flat, length, shape, own = read_items(given[k], ("gt.map: list %d"):format(k))
    count, g, arguments[k] = count or length, g or own, { flat = flat, shape = shape, size = #flat // length }
    if length ~= count then
      check.fail("gt.map: the first dimension of list %d is %d, but that of list 1 is %d", k, length, count)
    end
  end
  if type(fn) ~= "function" and #arguments[1].shape == 0 then
    check.fail("gt.map: %s takes lists, but the items of a flat list are nodes; give it a shape", fn:name())
  end
  local flats, output_shape = {}, nil
  for k, list in ipairs(arguments) do flats[k] = list.flat end
  local items = lists.join(flats, count --[[@as integer]], "gt.map")
  local _, outputs = run(g or graph_for(fn, "gt.map"), "gt.map", count, {}, items, function(placeholders)
    local item, offset = {}, 0
    for k, list in ipairs(arguments) do
      item[k], offset = take(placeholders, offset, list.size, list.shape), offset + list.size
    end
    local output
    output, output_shape = read(fn(table.unpack(item)), "gt.map: the function's result")
    return output
  end)
  return lists.shaped(outputs, { count, table.unpack(output_shape --[[@as table]]) })
end

local function read_steps(fn, x, g)
  if type(x) ~= "number" then return read_items(x, "gt.scan: x") end
  local count, steps = check.integer(x, "gt.scan: the count"), {}
  g = g or graph_for(fn, "gt.scan")
  core.reserve(g, "gt.scan", count, count, count)
  for i = 1, count do steps[i] = i end
  return steps, count, {}, g
end

---Carries a state over the items of `x`'s first dimension. `fn(state, item)` gives the next state and, if it likes, an
---output. It runs once, as in `gt.map`, and the state and the items may likewise be numbers.
---
---If the state holds a `gt.grad` with respect to a parameter, each step differentiates all earlier steps again, which
---multiplies the nodes. `state:detach()` limits the derivative to one step.
---@param fn fun(state: any, item: any): any, any
---@param state gtrain.Nodes|gtrain.Scalar The first one. Each has its shape.
---@param x gtrain.Nodes|integer A count `n` stands for `g:range(n)`.
---@return any last_state
---@return gtrain.list outputs Stacked; nil if `fn` gives none.
function repeats.scan(fn, state, x)
  check_function(fn, "gt.scan")
  local first, shape, g = read(state, "gt.scan: the state")
  local items, count, item_shape, items_graph = read_steps(fn, x, g)
  local output_shape
  g = g or items_graph or graph_for(fn, "gt.scan")
  local last, outputs = run(g, "gt.scan", count, first, items, function(nodes)
    local next_state, output = fn(take(nodes, 0, #first, shape), take(nodes, #first, #items // count, item_shape))
    local results, next_shape = read(next_state, "gt.scan: the next state")
    local before, after = lists.name_shape(shape), lists.name_shape(next_shape)
    if after ~= before then check.fail("gt.scan: the state changes its shape from %s to %s", before, after) end
    if output == nil then return results end
    output, output_shape = read(output, "gt.scan: the output")
    return lists.join({ results, output }, 1, "gt.scan")
  end)
  return take(last, 0, #last, shape), output_shape and lists.shaped(outputs, { count, table.unpack(output_shape) })
end

return repeats
