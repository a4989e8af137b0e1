-- Finds and reads Fashion-MNIST.
local check = require "gtrain.check"
local core = require "gtrain.core"

local WHAT = "gt.data.fashion_mnist"
local DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
local PIXELS = 28 * 28
local FILES = {
  "train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte",
}
local CLASSES = {
  "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
}

local function readable(path)
  local file <close> = io.open(path, "rb")
  return file and file:read(0) and path
end

---@return string[]? paths
---@return string? lacking The first file that is not there.
local function find_files(folder)
  local paths = {}
  for i, name in ipairs(FILES) do
    paths[i] = readable(folder .. "/" .. name) or readable(folder .. "/" .. name .. ".gz")
    if not paths[i] then return nil, name end
  end
  return paths
end

local function locate(dir)
  local folders, root = { dir or DEBIAN_FOLDER }, os.getenv "GTRAIN_DATA"
  if not dir and root and root ~= "" then table.insert(folders, 1, root .. "/fashion-mnist") end
  local searched = {}
  for _, folder in ipairs(folders) do
    local paths, lacking = find_files(folder)
    if paths then return paths end
    searched[#searched + 1] = ("%s (no %s.gz)"):format(folder, lacking)
  end
  check.fail("%s: the data set is not in %s. Install the package dataset-fashion-mnist (Debian, Ubuntu), or put the "
    .. "four files from https://github.com/zalandoresearch/fashion-mnist in %s", WHAT, table.concat(searched, " or "),
    dir or "$GTRAIN_DATA/fashion-mnist")
end

local function read_set(images_path, labels_path)
  local x, labels = core.read_images(WHAT, images_path), core.read_tensors(WHAT, labels_path)
  if x:shape()[2] ~= PIXELS or #x == 0 then
    check.fail("%s: %s has %d images of %d pixels; expected images of 28 x 28", WHAT, images_path, #x, x:shape()[2])
  end
  if type(labels) == "table" or #labels:shape() ~= 1 or #labels ~= #x then
    check.fail("%s: %s does not hold one label for each of the %d images", WHAT, labels_path, #x)
  end
  if labels:dtype() ~= "int32" or labels:min() < 0 or labels:max() >= #CLASSES then
    check.fail("%s: %s has labels from %s to %s; expected whole numbers from 0 to 9", WHAT, labels_path, labels:min(),
      labels:max())
  end
  return { x = x, y = core.tensor(labels + 1, { dtype = "int32" }), classes = { table.unpack(CLASSES) } }
end

---@param dir? string
---@return gtrain.DataSet train
---@return gtrain.DataSet test
return function(dir)
  local paths = locate(check.optional(dir, WHAT .. ": the folder", "string"))
  return read_set(paths[1], paths[2]), read_set(paths[3], paths[4])
end
