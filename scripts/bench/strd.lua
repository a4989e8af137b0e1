-- Reads a nonlinear regression problem of NIST's Statistical Reference Datasets, and builds its model.
local gt = require "gtrain"

local strd = {}

strd.NAMES = {
  "Bennett5", "BoxBOD", "Chwirut1", "Chwirut2", "DanWood", "ENSO", "Eckerle4", "Gauss1", "Gauss2", "Gauss3", "Hahn1",
  "Kirby2", "Lanczos1", "Lanczos2", "Lanczos3", "MGH09", "MGH10", "MGH17", "Misra1a", "Misra1b", "Misra1c", "Misra1d",
  "Nelson", "Rat42", "Rat43", "Roszman1", "Thurber",
}

local function numbers_in(line)
  local numbers = {}
  for word in line:gmatch "%S+" do numbers[#numbers + 1] = tonumber(word) end
  return numbers
end

---Gives `formula` as Lua, `data`, two `starts`, and the certified `values`, `errors` and `squares`.
function strd.read(path)
  local file <close> = assert(io.open(path))
  local text = file:read "a"
  local response, formula = text:match "Model:.-%s(%S*y%]?)%s+=(.-)%+%s+e%s"
  local problem = {
    formula = formula:gsub("%*%*", "^"):gsub("%[", "("):gsub("%]", ")"), starts = { {}, {} }, values = {}, errors = {},
    squares = tonumber(text:match "Residual Sum of Squares:%s*(%S+)"),
  }
  for line in text:gmatch "\n%s*b%d =([^\n]*)" do
    local i = #problem.values + 1
    problem.starts[1][i], problem.starts[2][i], problem.values[i], problem.errors[i] = table.unpack(numbers_in(line))
  end
  local x, y = {}, {}
  for line in text:match ".*\nData:[^\n]*\n(.*)":gmatch "[^\n]*%d[^\n]*" do
    local row = numbers_in(line)
    x[#x + 1], y[#y + 1] = { table.unpack(row, 2) }, response == "y" and row[1] or math.log(row[1])
  end
  problem.data = { x = gt.tensor(x, { dtype = "float64" }), y = gt.tensor(y, { dtype = "float64" }) }
  return problem
end

local FUNCTIONS = { exp = "exp", sin = "sin", cos = "cos", arctan = "atan" }

---The model at one of the starts, and its parameters.
function strd.build(problem, start, device, precision)
  local g = gt.graph { precision = precision or "f64", device = device }
  local x = g:input(problem.data.x:shape()[2])
  ---@type table<string, any>, gtrain.node[]
  local names, parameters = { pi = math.pi, x = x[1], x1 = x[1], x2 = x[2] }, {}
  for name, method in pairs(FUNCTIONS) do names[name] = function(node) return node[method](node) end end
  for i, value in ipairs(problem.starts[start]) do
    parameters[i] = g:param(value)
    names["b" .. i] = parameters[i]
  end
  g:output(assert(load("return " .. problem.formula, "formula", "t", names))())
  return g, parameters
end

---How many digits agree in the worst of the numbers. NIST certifies 11.
function strd.digits(found, certified)
  local least = 11
  for i, value in ipairs(certified) do
    local digits = -math.log(math.abs(found[i] / value - 1), 10)
    least = math.min(least, digits > 0 and digits or 0)
  end
  return least
end

---Gives the result of `minimize`, and the digits of the parameters and of their errors.
function strd.solve(problem, start, device)
  local g <close>, parameters = strd.build(problem, start, device)
  local result, values, errors = g:minimize(problem.data, { progress = false }), {}, {}
  for i, parameter in ipairs(parameters) do values[i], errors[i] = parameter:value(), result.errors[parameter] end
  return result, strd.digits(values, problem.values), strd.digits(errors, problem.errors)
end

return strd
