-- Small forms of the models that people bring. Each function gives a graph on the CPU.
local gt = require "gtrain"

local networks = {}

function networks.recurrent(cell, steps, units)
  local g = gt.graph { device = "cpu" }
  local x = gt.map(gt.DenseMat { units = units // 2 }, gt.list(g:input(steps * 3), { steps, 3 }))
  for _ = 1, 2 do x = cell { units = units }(x) end
  return g:output(gt.map(gt.DenseMat { units = 5 }, x))
end

function networks.transformer(steps, width)
  local g = gt.graph { device = "cpu" }
  local x = gt.list(g:input(steps * width), { steps, width })
  x = x + gt.SelfAttention { heads = 2, causal = true, bias = false, dropout = 0.1 }(gt.map(gt.LayerNorm {}, x))
  local norm, up = gt.LayerNorm {}, gt.DenseMat { units = 3 * width, activation = "gelu" }
  local down = gt.DenseMat { units = width }
  return g:output(x + gt.map(function(token) return down(up(norm(token))) end, x))
end

---It has tanh, since rounding may move a value across a relu's corner.
function networks.residual(side, widths)
  local function convolve(x, filters, size, stride)
    local layer = gt.Conv2d { filters = filters, size = size, stride = stride, padding = size // 2, bias = false }
    return gt.BatchNorm {}(layer(x))
  end
  local g = gt.graph { device = "cpu" }
  local x = gt.Conv2d { filters = widths[1], size = 5, padding = 2 }(g:input { 1, side, side }):tanh()
  for _, width in ipairs(widths) do
    local stride = width == x.shape[1] and 1 or 2
    local change = convolve(convolve(x, width, 3, stride):tanh(), width, 3, 1)
    x = (change + (stride == 1 and x or convolve(x, width, 1, stride))):tanh()
  end
  return g:output(gt.DenseMat { units = 4 }(gt.AvgPool2d {}(x)))
end

---The residual of Burgers' equation.
function networks.physics_informed(depth, width)
  local g = gt.graph { device = "cpu" }
  local hidden = g:input(2)
  local t, x = hidden[1], hidden[2]
  for _ = 1, depth do hidden = gt.DenseMat { units = width, activation = "tanh", initializer = "xavier" }(hidden) end
  local u = gt.DenseMat { units = 1, initializer = "xavier" }(hidden)[1]
  local u_t, u_x = table.unpack(gt.grad(u, { t, x }))
  return g:output(u_t + u * u_x - 0.01 * gt.grad(u_x, x))
end

return networks
