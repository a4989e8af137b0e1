-- Brings a data set that was read by itself to another encoding, as if its file had been read with `like`.
local categories = require "gtrain.data.categories"
local check = require "gtrain.check"
local column = require "gtrain.data.column"
local copy_of = require "gtrain.copy"
local core = require "gtrain.core"
local encodings = require "gtrain.data.encoding"

local EXACT_LIMITS = { float32 = 2 ^ 24, float64 = 2 ^ 53 } -- each holds every whole number up to here

---@class gtrain.Alignment
---@field what string
---@field data gtrain.DataSet
---@field na number[] The numbers that mean missing to the graph, but did not when the data set was read.
---@field encoding gtrain.Encoding The wanted one.
---@field from? string The dtype of the tensor that is being aligned.
---@field to? string The dtype of the result.

local function refuse(job, format, ...)
  check.fail("%s is encoded differently from the training data: %s. Read its file with like = the graph or the "
    .. "training data", job.what, check.printable(format:format(...)))
end

local function rounded(dtype, value) return dtype == "float64" and value or (("f"):unpack(("f"):pack(value))) end

local function new_na_numbers(own, wanted)
  local had, numbers = column.positions(own.na), {}
  for _, text in ipairs(wanted.na) do numbers[#numbers + 1] = not had[text] and core.parse_number(text, ".") or nil end
  return numbers
end

-- The data set's entry for each wanted one. Names match as they do for `like`.
local function pair_up(job, own, wanted)
  local is_wanted, found, is_taken = {}, {}, {}
  for _, entry in ipairs(wanted) do is_wanted[entry.name] = true end
  local find = column.finder(own, is_wanted)
  for i, entry in ipairs(wanted) do
    found[i] = find(entry.name)
    if not found[i] or is_taken[found[i]] then refuse(job, "it lacks %s", entry.name) end
    is_taken[found[i]] = true
    local own_type, wanted_type = encodings.type_of(found[i]), encodings.type_of(entry)
    if own_type ~= wanted_type then refuse(job, "%s holds %s, not %s", entry.name, own_type, wanted_type) end
    local own_unit, wanted_unit = found[i].unit or "", entry.unit or ""
    if own_unit ~= wanted_unit and (own_unit ~= "" or wanted_unit == "%") then
      refuse(job, "the unit of %s is '%s', not '%s'", entry.name, own_unit, wanted_unit)
    end
  end
  return found
end

-- The function that takes a column's numbers to the wanted offset and mean, or nil if they are there already.
local function converter(job, own, wanted, na, is_target)
  local shift, is_missing = (own.offset or 0) - (wanted.offset or 0), {}
  local filled = (job.data.filled or {})[own.name]
  if filled and rounded(job.to, own.mean + shift) ~= rounded(job.to, wanted.mean) then
    if filled.is_ambiguous then refuse(job, "the missing cells of %s took its own mean", own.name) end
    is_missing[rounded(job.from, own.mean)] = true
  end
  for _, number in ipairs(na) do is_missing[rounded(job.from, number - (own.offset or 0))] = true end
  if shift == 0 and not next(is_missing) then return nil end
  return function(value)
    if is_missing[value] and is_target then refuse(job, "a row lacks its %s", own.name) end
    if is_missing[value] then return wanted.mean end
    if math.abs(value) > math.max(EXACT_LIMITS[job.from], 2 * math.abs(value + shift)) then
      refuse(job, "the numbers in %s were rounded before their offset came off", own.name)
    end
    return value + shift
  end
end

-- The wanted position of each of the data set's categories.
local function match_categories(job, own, wanted)
  local positions, is_own = categories.match(wanted.categories, own.categories), column.positions(own.categories)
  for _, category in ipairs((job.data.filled or {})[own.name] and wanted.categories or {}) do
    if not is_own[category] and categories.spells_missing(category) then
      refuse(job, "'%s' is a category of %s in one and a missing cell in the other", category, own.name)
    end
  end
  return positions
end

-- For each type of column, a function that adds a source for each wanted column of the tensor: the present columns
-- that add up to it, and what to `convert` them with. `before` is how many present columns come before `own`'s.
local add_sources = {}

function add_sources.numbers(job, sources, own, wanted, before, is_target)
  sources[#sources + 1] = { before + 1, convert = converter(job, own, wanted, job.na, is_target) }
end

function add_sources.categories(job, sources, own, wanted, before)
  local positions, count = match_categories(job, own, wanted), #sources
  for position = 1, #wanted.categories do sources[count + position] = {} end
  for i, category in ipairs(own.categories) do
    if positions[category] then table.insert(sources[count + positions[category]], before + i) end
  end
end

function add_sources.ids(job, sources, own, wanted, before)
  local positions, unknown = match_categories(job, own, wanted), #wanted.categories + 1
  local function relabel(label) return positions[own.categories[label]] or unknown end
  sources[#sources + 1] = { before + 1, convert = relabel }
end

local function as_numbers(entry, part)
  return { name = entry.name, mean = entry.parts[part], offset = part == "days" and entry.offset or nil }
end

function add_sources.dates(job, sources, own, wanted, before)
  for _, part in ipairs(encodings.DATE_PARTS) do
    if own.parts[part] then before = before + 1 end
    if wanted.parts[part] and not own.parts[part] then refuse(job, "it lacks %s:%s", own.name, part) end
    sources[#sources + 1] = wanted.parts[part]
      and { before, convert = converter(job, as_numbers(own, part), as_numbers(wanted, part), {}) }
  end
end

add_sources.times = add_sources.dates

local function find_sources(job, own, wanted, is_target)
  local sources, _, before = {}, encodings.features(own)
  for i, entry in ipairs(pair_up(job, own, wanted)) do
    add_sources[encodings.type_of(entry)](job, sources, entry, wanted[i], before[entry], is_target)
  end
  return sources
end

local function changes_nothing(sources, width)
  for i, source in ipairs(sources) do
    if #source ~= 1 or source[1] ~= i or source.convert then return false end
  end
  return #sources == width
end

local function align_columns(job, field, own, wanted)
  local values = job.data[field]
  local dtype = core.type_name(values) == "gtrain.tensor" and values:dtype() or job.data.encoding.dtype
  job.from = dtype == "float64" and dtype or "float32"
  job.to = job.encoding.dtype or job.from -- a float64 encoding has no offsets to keep float32 exact
  local sources, width = find_sources(job, own, wanted, field == "y"), #encodings.features(own)
  if changes_nothing(sources, width) then return values end
  local given <close> = core.tensor(values, { device = "cpu", dtype = job.from })
  local matrix <close> = given:reshape { #given, -1 }
  if matrix:shape()[2] ~= width then
    refuse(job, "%s has %d columns, but its encoding describes %d", field, matrix:shape()[2], width)
  end
  local columns <close> = matrix:transpose()
  local aligned <close> = core.zeros({ #sources, #given }, { device = "cpu", dtype = job.to })
  for i, source in ipairs(sources) do
    for _, from in ipairs(source) do aligned[i] = aligned[i] + columns[from] end
    if source.convert then aligned[i] = aligned[i]:map(source.convert) end
  end
  return field == "y" and #sources == 1 and aligned:reshape(#given) or aligned:transpose()
end

local function align_labels(job, own, wanted)
  local positions, sources = categories.match(wanted.categories, own.categories), {}
  for label, class in ipairs(own.categories) do sources[label] = { positions[class] } end
  if changes_nothing(sources, #wanted.categories) then return job.data.y end
  local given <close> = core.tensor(job.data.y, { device = "cpu" })
  if #given:shape() > 1 then refuse(job, "y is not the vector of labels that its encoding describes") end
  local labels <close> = given:map(function(label)
    local class = own.categories[label] or refuse(job, "y holds %s, which is none of its own labels", label)
    if not positions[class] then refuse(job, "training never saw the class '%s' of %s", class, own.name) end
    return positions[class]
  end)
  return core.tensor(labels, { dtype = "int32" })
end

local function align_targets(job, own, wanted, x)
  local y = job.data.y
  if rawequal(y, job.data.x) then return x end -- an autoencoder's
  if y == nil or #own == 0 or #wanted == 0 then return y end
  if not wanted[1].categories then return align_columns(job, "y", own, wanted) end
  return align_labels(job, pair_up(job, own, wanted)[1], wanted[1])
end

---Matches columns, categories and classes by name, or raises. Without two encodings there is nothing to match.
---@param data gtrain.Examples It is not changed.
---@param encoding? table
---@param what string How a message names the data.
---@return gtrain.Examples
return function(data, encoding, what)
  local own = data.encoding
  if own == encoding or data.x == nil or not (encodings.is_sound(own) and encodings.is_sound(encoding)) then
    return data
  end
  ---@cast own gtrain.Encoding
  ---@cast encoding gtrain.Encoding
  local job = { what = what, data = data, encoding = encoding, na = new_na_numbers(own, encoding) }
  if not (own.header or encoding.header) and own.width ~= encoding.width then
    refuse(job, "neither file has a header, and it has %d columns where that has %d", own.width, encoding.width)
  end
  local aligned = copy_of(data)
  aligned.x = align_columns(job, "x", own.features, encoding.features)
  aligned.y = align_targets(job, own.targets, encoding.targets, aligned.x)
  aligned.features, aligned.classes = encodings.features(encoding.features), encodings.classes(encoding)
  aligned.encoding, aligned.ids, aligned.filled = encoding, encodings.ids(encoding.features), nil
  return aligned
end
