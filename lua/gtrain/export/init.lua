-- g:export: picks the format by extension.
local check = require "gtrain.check"
local columns = require "gtrain.export.columns"
local core = require "gtrain.core"
local json = require "gtrain.json"

-- The file's name as a C identifier. Not %w, which follows the locale.
local function stem_of(path)
  local name = path:match "[^/]*$":gsub("%.[Gg][Zz]$", ""):gsub("%.[^.]*$", "")
  local stem = name:gsub("[\x80-\xbf]", ""):gsub("[^A-Za-z0-9_]", "_")
  return stem:find "^[A-Za-z_]" and stem or "model" .. (stem == "" and "" or "_") .. stem
end

-- What it takes to feed the model and read its answers elsewhere, as JSON. Keys and values alternate.
local function notes_of(g)
  local names, notes = columns.of(g), {}
  local function add(key, value) table.move({ key, json.encode(value) }, 1, 2, #notes + 1, notes) end
  if #names.features > 0 then add("features", names.features) end
  if #names.classes > 0 then add("classes", names.classes) end
  if g:encoding() then add("encoding", g:encoding()) end
  return notes
end

local function write_safetensors(g, path)
  local tensors = {}
  local function add(name, tensor) table.move({ name, tensor }, 1, 2, #tensors + 1, tensors) end
  for _, layer in ipairs(g:layers()) do
    for _, name in ipairs(layer:names()) do add(layer:name() .. "." .. name, layer:get(name)) end
  end
  local blocks, names = core.state(g).names, {}
  for name in pairs(blocks) do names[#names + 1] = name end
  table.sort(names, function(a, b) return blocks[a] < blocks[b] end)
  for _, name in ipairs(names) do
    local node = core.block_node(g, blocks[name], 1)
    add(name, { node and node:value() or 0 })
  end
  local loose = core.loose_parameters(g)
  if #loose > 0 then add("unnamed.parameters", loose) end
  core.write_safetensors(path, tensors, notes_of(g), "export")
end

local function write_c(g, path)
  local names = columns.of(g)
  core.export_c(g, path, stem_of(path), names.features, names.classes)
end

local function write_onnx(g, path) core.export_onnx(g, path, stem_of(path), notes_of(g)) end

local WRITERS = { [".onnx"] = write_onnx, [".c"] = write_c, [".safetensors"] = write_safetensors }

---@param g gtrain.graph
---@param path string
---@param options? gtrain.DrawingOptions
return function(g, path, options)
  core.check_graph(g, "export")
  check.type(path, "export: the path", "string")
  if core.has_extension(path, ".dot") or core.has_extension(path, ".gv") then
    core.export_text(path, require "gtrain.export.dot"(g, options))
    return
  end
  for extension, write in pairs(WRITERS) do
    if core.has_extension(path, extension) then
      check.options(options, "export to " .. extension, {})
      write(g, path)
      return
    end
  end
  check.fail("export: %s: unknown extension; expected .onnx, .c, .safetensors or .dot (for gt.load, use g:save)", path)
end
