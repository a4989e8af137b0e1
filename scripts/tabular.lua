-- Trains on a table, reports a score on rows that it held out, and saves the model for predict.lua.
local gt = require "gtrain"
local command = dofile((arg[0]:gsub("[^/]*$", "table_command.lua", 1)))

local USAGE = [[
usage: gtrain scripts/tabular.lua FILE TARGET [MODEL] [options]

TARGET is a column's name or position. A target of text is classified, and one of numbers is estimated.
MODEL is where the model goes: by default FILE's name with .gtrain, in the current folder.

  --drop COLUMN         leaves a column out, such as an id (may be repeated)
  --categorical COLUMN  treats a column of numbers as categories (may be repeated)
  --classify            treats a target of numbers as classes
  --splits N            scores N different 80/20 splits and reports the median; the first one's model is saved
  --seed N              for other splits and first weights
  --NAME VALUE          any other option of gt.data.csv, such as --separator ';' --decimal , --header false
]]

local HIDDEN_UNITS, LEAST_STEPS, LEAST_EPOCHS, MOST_EPOCHS, LEAST_ROWS = 64, 3000, 30, 200, 10

local function fail(format, ...) error(format:format(...), 0) end

-- Digits are a position, unless a column has them as its name.
local function find_column(word, path, options)
  if not word:find "^%d+$" then return word end
  local _, _, header = pcall(gt.data.rows, path, { -- if it fails, so will gt.data.csv, and say why
    separator = options.separator, header = options.header, skip = options.skip, encoding = options.encoding,
    row_names = options.row_names, pad = true, max_rows = 100, quiet = true,
  })
  for _, name in ipairs(header or {}) do
    if name == word then return word end
  end
  return tonumber(word)
end

-- The reader reports ids that are text. Those that are numbers would pass for a feature.
local function warn_of_id(data)
  local first, seen, different = data.encoding.features[1], {}, 0
  if first.position ~= 1 or first.categories or #data.x < 100 then return end
  for _, value in ipairs(data.x:columns(1, 1):reshape(#data.x)) do
    if value % 1 ~= 0 then return end
    different, seen[value] = different + (seen[value] and 0 or 1), true
  end
  if different >= 0.98 * #data.x then
    io.stderr:write "tabular.lua: the first column looks like an id; --drop 1 leaves it out\n"
  end
end

local function read(path, target, options)
  for _, list in ipairs { options.drop or {}, options.categorical or {} } do
    for i, word in ipairs(list) do list[i] = find_column(word, path, options) end
  end
  options.target = find_column(target, path, options)
  local data = gt.data.csv(path, options)
  if #data.x < LEAST_ROWS then fail("%s has %d rows; it takes %d to hold some out", path, #data.x, LEAST_ROWS) end
  if data.classes and #data.classes < 2 then fail("every row of %s has the class '%s'", path, data.classes[1]) end
  if not options.quiet then warn_of_id(data) end
  return data
end

-- A target of numbers is learnt in standard deviations, so that its unit does not matter. Rescale undoes that.
local function standardize_target(data)
  local mean = data.y:mean()
  local deviation = data.y:min() == data.y:max() and 1 or (data.y - mean):norm() / math.sqrt(#data.y)
  return { x = data.x, y = (data.y - mean) / deviation, encoding = data.encoding }
end

-- Part of the training rows picks the best epoch. The held-out rows play no part.
local function train(data)
  local fitted, validation = gt.data.split(data.classes and data or standardize_target(data), 0.85)
  local net = gt.sequential {
    gt.Standardize(data),
    gt.DenseMat { units = HIDDEN_UNITS, activation = "relu" },
    gt.DenseMat { units = HIDDEN_UNITS, activation = "relu" },
    gt.DenseMat { units = data.classes and #data.classes or 1, initializer = "zeros" },
  }
  local batch_size = math.min(math.max(#fitted.x // 128, 32), 512)
  local epochs = math.min(math.max(LEAST_STEPS * batch_size // #fitted.x, LEAST_EPOCHS), MOST_EPOCHS)
  net:fit(fitted, {
    loss = data.classes and "cross_entropy" or "mse",
    optimizer = gt.optim.adamw { lr = 5e-3, weight_decay = 0.05, schedule = "cosine" },
    epochs = epochs,
    batch_size = batch_size,
    validation = validation,
    patience = epochs // 2,
    progress = #fitted.x > 50000,
  })
  return data.classes and net or net:output(gt.Rescale(data)(net:outputs()))
end

local function median(values)
  table.sort(values)
  return (values[(#values + 1) // 2] + values[#values // 2 + 1]) / 2
end

local function spell(score) return (score >= 1e3 and score < 1e9 and "%.0f" or "%#.4g"):format(score) end

-- So that a slip such as `tabular.lua a.csv y b.csv` loses no table.
local function check_model_path(path)
  local file <close> = io.open(path, "rb")
  if file and (file:seek "end" or 0) > 0 and not pcall(gt.load, path) then
    fail("%s exists and is not a model that gt.load reads, so it is left alone; name another file", path)
  end
end

command.run(USAGE, function(options, path, target, model_path)
  model_path = model_path or path:match "[^/]*$":gsub("%.gz$", ""):gsub("%.[^.]*$", "") .. ".gtrain"
  check_model_path(model_path)
  local splits = options.splits or 1
  if splits < 1 then fail "--splits must be at least 1" end
  if options.seed then gt.seed(options.seed) end
  options.splits, options.seed = nil, nil

  local data = read(path, target, options)
  print(("%d rows, %d features, %s"):format(#data.x, #data.features,
    data.classes and #data.classes .. " classes" or "a number to estimate"))
  local measure, scores = data.classes and "accuracy" or "rmse", {}
  for split = 1, splits do
    local kept, held_out = gt.data.split(data, 0.8)
    local net <close> = train(kept)
    scores[split] = net:evaluate(held_out)[measure]
    print(("held-out %s: %s (%d rows)"):format(measure, spell(scores[split]), #held_out.x))
    if split == 1 then net:save(model_path) end
  end
  if splits > 1 then print(("median %s of %d splits: %s"):format(measure, splits, spell(median(scores)))) end
  print("saved " .. model_path)
end)
