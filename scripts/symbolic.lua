-- Symbolic regression: evolves formulas, fits the constants of each, and keeps those that explain noisy samples of the
-- Arrhenius law, rate = 4 c exp(-3 / T), with the fewest symbols.
local gt = require "gtrain"

local small = arg[1] == "--small"
assert(#arg == (small and 1 or 0), "usage: gtrain scripts/symbolic.lua [--small]")
local ROWS, NOISE, GENERATIONS, POPULATION, PARENTS, LARGEST = 200, 0.01, 12, 2000, 100, 13
if small then ROWS, GENERATIONS, POPULATION, PARENTS = 100, 8, 500, 50 end

local x = gt.rand({ ROWS, 2 }, { dtype = "float64" }) * 4 + 0.5
local data = { x = x, y = 4 * x:columns(1, 1) * (-3 / x:columns(2, 2)):exp() + NOISE * gt.randn { ROWS, 1 } }

-- A formula is its symbols in prefix order. Each "k" is a constant of its own.
local SYMBOLS = { "c", "T", "k", "k", "+", "*", "*", "/", "exp", "log" }
local LEAVES, ARITY = 4, { ["+"] = 2, ["*"] = 2, ["/"] = 2, exp = 1, log = 1 }

local function grow(formula, depth)
  local symbol = SYMBOLS[math.random(depth == 0 and LEAVES or #SYMBOLS)]
  formula[#formula + 1] = symbol
  for _ = 1, ARITY[symbol] or 0 do grow(formula, depth - 1) end
  return formula
end

local function end_of_part(formula, first)
  local last = first
  for _ = 1, ARITY[formula[first]] or 0 do last = end_of_part(formula, last + 1) end
  return last
end

-- Replaces a part with a new one, or makes it an operand of one.
local function mutate(parent)
  local first = math.random(#parent)
  local last, child = end_of_part(parent, first), table.move(parent, 1, first - 1, 1, {})
  local symbol = SYMBOLS[math.random(#SYMBOLS)]
  if ARITY[symbol] then
    child[first] = symbol
    table.move(parent, first, last, #child + 1, child)
  end
  if ARITY[symbol] ~= 1 then grow(child, 3) end
  return table.move(parent, last + 1, #parent, #child + 1, child)
end

-- Goes through a formula, with `leaf` and `apply` to make each part.
local function fold(formula, leaf, apply)
  local at = 0
  local function part()
    at = at + 1
    local symbol = formula[at]
    if not ARITY[symbol] then return leaf(symbol) end
    return apply(symbol, part(), ARITY[symbol] == 2 and part())
  end
  return part()
end

local function graph_of(formula)
  local g = gt.graph { precision = "f64", device = "cpu" } -- a GPU would fit them one at a time
  local c, T = table.unpack(g:input(2))
  return g:output(fold(formula, function(symbol) return symbol == "c" and c or symbol == "T" and T or g:param(1) end,
    function(symbol, a, b)
      return symbol == "+" and a + b or symbol == "*" and a * b or symbol == "/" and a / b or a[symbol](a)
    end))
end

local function spell(candidate)
  local used = 0
  return fold(candidate.formula, function(symbol)
    used = used + (symbol == "k" and 1 or 0)
    return symbol == "k" and ("%.4g"):format(candidate.constants[used]) or symbol
  end, function(symbol, a, b) return b and ("(%s %s %s)"):format(a, symbol, b) or ("%s(%s)"):format(symbol, a) end)
end

local best, tried = {}, {}
for generation = 1, GENERATIONS do
  local formulas, graphs = {}, {}
  while #formulas < POPULATION do
    local formula = best[1] and mutate(best[math.random(#best)].formula) or grow({}, 3)
    local key = table.concat(formula, " ")
    if #formula <= LARGEST and not tried[key] then
      tried[key], formulas[#formulas + 1], graphs[#graphs + 1] = true, formula, graph_of(formula)
    end
  end
  for i, result in ipairs(gt.minimize_all(graphs, data, { iterations = 50, progress = false })) do
    if result.loss < math.huge then
      local score = ROWS * math.log(result.loss) + #formulas[i] * math.log(ROWS) -- Bayesian information criterion
      local constants = graphs[i]:get_params():totable()
      best[#best + 1] = { formula = formulas[i], constants = constants, loss = result.loss, score = score }
    end
  end
  table.sort(best, function(a, b) return a.score < b.score end)
  best = table.move(best, 1, PARENTS, 1, {})
  print(("generation %2d  rmse %.4f  %s"):format(generation, math.sqrt(best[1].loss), spell(best[1])))
end
print(("rate = %s, with an rmse of %.4f (the noise is %g)"):format(spell(best[1]), math.sqrt(best[1].loss), NOISE))
