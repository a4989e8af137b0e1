-- Model files and checkpoints. An input is the parts of a file, unpacked and without a checksum, so that mutations
-- reach what lies behind both: the number of values, the wiring, the description, and the record of a run.
local graphs = require "spec.fuzz.graphs"
local gt = require "gtrain"
local harness = require "spec.fuzz.harness"
local json = require "gtrain.json"
local mutations = require "spec.fuzz.mutations"
local zlib = require "spec.fuzz.zlib"

local DIVIDER = "\n--\n"
local TABLE = "size,colour,price\n1,red,3\n2,blue,5\n"
local DATA = { x = { { 0, 1 }, { 1, 0 } }, y = { 1, 2 } }

local function fit(g, path)
  local options = { loss = "mse", epochs = 2, validation = DATA, patience = 3, checkpoint = path, resume = true }
  options.progress, options.on_epoch = false, function() return false end
  return harness.attempt(g.fit, g, DATA, options)
end

local function take_apart(path)
  local file = harness.contents(path)
  local text, start = string.unpack("<s8", file)
  local header = json.decode(text)
  local place, metadata = header.wiring.data_offsets, header.__metadata__
  local wiring = zlib.inflate(file:sub(start + place[1], start + place[2] - 1))
  return table.concat({ string.char(header.values.shape[1]), wiring, metadata["gtrain.description"],
    metadata["gtrain.run"] or "" }, DIVIDER)
end

local function seeds()
  local all, models = {}, graphs.all()
  local fitted = gt.sequential { input_dim = 3, gt.DenseMat { units = 1 } }
  fitted:fit(gt.data.csv(harness.file("table.csv", TABLE), { target = "price" }), { loss = "huber", progress = false })
  for _, g in ipairs { fitted, graphs.large(), table.unpack(models) } do
    local path = harness.file "seed.gtrain"
    g:save(path)
    all[#all + 1] = take_apart(path)
  end
  local path = harness.file "seed.gtrain"
  assert(fit(graphs.dense(), path))
  local checkpoint = take_apart(path)
  table.move({ checkpoint, checkpoint:sub(1, 1):rep(2) .. checkpoint }, 1, 2, #all + 1, all)
  return all
end

local function stored_by_zlib(bytes)
  return string.pack("<c3I2I2", "\x78\x01\x01", #bytes, #bytes ~ 0xffff) .. bytes
    .. string.pack(">I4", zlib.adler32(bytes))
end

-- Both lists are in the order of the checksum, which src/io/model/model_file.h gives.
local function seal(metadata, tensors)
  local header, summed, data = { __metadata__ = {} }, "", ""
  for _, entry in ipairs(metadata) do
    header.__metadata__[entry[1]], summed = entry[2], summed .. entry[1] .. "\0" .. entry[2] .. "\0"
  end
  for _, tensor in ipairs(tensors) do
    local name, dtype, bytes = table.unpack(tensor)
    local size = #bytes // (tonumber(dtype:sub(2)) // 8)
    header[name] = { dtype = dtype, shape = { size }, data_offsets = { #data, #data + #bytes } }
    summed, data = summed .. string.pack("<zzi8i8", name, dtype, 1, size) .. bytes, data .. bytes
  end
  header.__metadata__["gtrain.crc32"] = ("%08x"):format(zlib.crc32(summed))
  return string.pack("<s8", json.encode(header)) .. data
end

local function split(input)
  local parts = {}
  for part in (input .. DIVIDER:rep(4)):gmatch("(.-)" .. DIVIDER:gsub("%-", "%%-")) do parts[#parts + 1] = part end
  return parts
end

local function mutate(input)
  local parts = split(input)
  local which = math.random(2, parts[4] == "" and 3 or 4)
  parts[which] = (which == 2 and mutations.nudge or mutations.json)(parts[which])
  return parts[which] and table.concat(parts, DIVIDER, 1, 4)
end

local function put_together(input)
  local parts = split(input)
  local count, spare, in_doubles = parts[1]:byte(1, 3)
  local value, dtype, format = string.pack("<f", 0.25), "F32", "1"
  if in_doubles then value, dtype, format = string.pack("<d", 0.25), "F64", "2" end
  local values, moments = value:rep(count or 0), value:rep(spare or count or 0)
  return seal({ { "gtrain.description", parts[3] }, { "gtrain.format", format }, { "gtrain.run", parts[4] } }, {
    { "run.best_values", dtype, moments }, { "run.first_moments", dtype, moments },
    { "run.second_moments", dtype, values }, { "values", dtype, values }, { "wiring", "U8", stored_by_zlib(parts[2]) },
  }), parts[4] ~= ""
end

local function run(input)
  local file, has_run = put_together(input)
  local path = harness.file("input.gtrain", file)
  local g <close> = harness.attempt(gt.load, path)
  if not g then return end
  if g:encoding() then harness.attempt(gt.data.csv, harness.file("table.csv", TABLE), { like = g, quiet = true }) end
  graphs.use(g)
  if has_run then
    local resumed <close> = graphs.dense()
    fit(resumed, path)
  end
end

return { seeds = seeds, run = run, mutate = mutate }
