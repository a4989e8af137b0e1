-- Writes a saved model's predictions for the rows of a table, as CSV.
local gt = require "gtrain"
local command = dofile((arg[0]:gsub("[^/]*$", "table_command.lua", 1)))

local USAGE = [[
usage: gtrain scripts/predict.lua MODEL FILE [OUTPUT.csv] [options]

MODEL was fitted on a table, as by tabular.lua. FILE has that table's columns, in any order; the target may be absent.
Each row gives one line, on standard output by default: the estimate, or the class and its probability.

  --NAME VALUE  an option of gt.data.csv, such as --separator ';' --decimal , --header false
]]

local COMPARED_BYTES = 1 << 20

local function rounded(value, digits) return tonumber(("%." .. digits .. "g"):format(value)) or value end

local function ends_in_softmax(net)
  local layers = net:layers()
  return tostring(layers[#layers]):find "^gtrain.layer Softmax" ~= nil
end

local function classify(net, outputs, classes)
  local probabilities, rows = ends_in_softmax(net) and outputs or outputs:softmax(), {}
  for row, label in ipairs(outputs:argmax()) do
    rows[row] = { classes[label], rounded(probabilities:get(row, label), 4) }
  end
  return rows
end

local function estimate(outputs)
  local rows = outputs:totable()
  for _, row in ipairs(rows) do
    for column, value in ipairs(row) do row[column] = rounded(value, 7) end
  end
  return rows
end

-- By contents, since one file has many names.
local function is_same_file(path, other_path)
  local other <close> = io.open(other_path, "rb")
  local size = other and other:seek "end"
  if not other or (size or 0) == 0 then return false end
  local file <close> = io.open(path, "rb")
  if not file or file:seek "end" ~= size then return false end
  file:seek "set"
  other:seek "set"
  return file:read(COMPARED_BYTES) == other:read(COMPARED_BYTES)
end

command.run(USAGE, function(options, model_path, path, output_path)
  if output_path and is_same_file(path, output_path) then error("the predictions would overwrite " .. path, 0) end
  local net = gt.load(model_path)
  options.like = net
  local data, header = gt.data.csv(path, options), {}
  for i, target in ipairs(data.encoding.targets) do header[i] = target.name end
  local outputs, width = net:predict(data.x), #net:outputs()
  if data.classes and #data.classes == width then
    header[2] = "probability"
    return gt.write(output_path or io.stdout, classify(net, outputs, data.classes), { header = header })
  end
  if data.classes or #header ~= width then -- a model of another make: its outputs go out as they are
    header = {}
    for column = 1, width do header[column] = "output " .. column end
  end
  gt.write(output_path or io.stdout, estimate(outputs), { header = header })
end)
