-- Prunes models in the ways that leave their layers uneven.
local gt = require "gtrain"

local pruning = {}

---Prunes all that is left of a layer's weights from one source, or into one unit.
function pruning.cut(g, number, source, unit)
  local layer, nodes = g:layer(number), {}
  local shape = layer:mask "weights":shape()
  for k = 1, source and shape[2] or shape[1] do nodes[#nodes + 1] = layer:node("weights", source or k, unit or k) end
  g:prune(nodes)
end

---Prunes a stack of layers by `fraction`. It also gets unread inputs, which hold NaN in `case.x`, and in each layer a
---unit without inputs and one without readers.
function pruning.fray(case, fraction)
  local g = case.graph
  g:prune { fraction = fraction }
  for _, column in ipairs { 1, 6, 7 } do
    pruning.cut(g, 1, column)
    for row = 1, #case.x, 2 do case.x:set(row, column, 0 / 0) end
  end
  for number = 1, #g:layers() do
    pruning.cut(g, number, nil, 2)
    if number > 1 then pruning.cut(g, number, 3) end
  end
  return case
end

---A layer of 24 units that is called on 4 times 6 inputs and its own last outputs, which start at 0.
function pruning.recurrence(fraction)
  gt.seed(6)
  local g, layer = gt.graph { device = "cpu" }, gt.DenseMat { units = 24, activation = "tanh", initializer = "xavier" }
  local x, state = g:input(24), {}
  for unit = 1, 24 do state[unit] = g:const(0) end
  for first = 1, 24, 6 do state = layer(gt.cat { { table.unpack(x, first, first + 5) }, state }) end
  g:output(gt.DenseMat { units = 1 }(state))
  for number = 1, 2 do g:prune { fraction = fraction, layers = { number } } end
  return g
end

return pruning
