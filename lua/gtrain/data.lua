-- The parts are loaded on first use, which keeps them out of the program's start-up.

---Data sets.
---@class gtrain.data
local data = {}

---@class gtrain.DataSet
---@field x gtrain.tensor One row a sample.
---@field y? gtrain.tensor Class labels from 1 (an int32 vector), a vector of numbers, or one column a target.
---@field features? string[] The names of the columns of `x`.
---@field classes? (string|number)[] What each label stands for.
---@field encoding? gtrain.Encoding How a file's columns became `x` and `y`.

---Fashion-MNIST: `x` is rows x 784 pixels in [0, 1], `y` labels from 1 to 10. Without `dir` it looks in
---`$GTRAIN_DATA/fashion-mnist`, then where Debian's dataset-fashion-mnist puts it.
---@param dir? string A folder with the four IDX files, gzipped or not.
---@return gtrain.DataSet train
---@return gtrain.DataSet test
function data.fashion_mnist(dir) return require "gtrain.data.fashion_mnist"(dir) end

---Two data sets, the first with `fraction` of the rows. They are shuffled, and stratified when there are `classes`;
---with `shuffle = false` the first part is the first rows. Both keep every other field.
---@param set gtrain.DataSet
---@param fraction number
---@param options? { shuffle?: boolean }
---@return gtrain.DataSet first
---@return gtrain.DataSet second
function data.split(set, fraction, options) return require "gtrain.data.split"(set, fraction, options) end

return data
