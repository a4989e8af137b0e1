-- The parts are loaded on first use, which keeps them out of the program's start-up.

---Data sets.
---@class gtrain.data
local data = {}

---Where `x` holds the labels of a column that the option `ids` or `max_one_hot` chose.
---@class gtrain.IdColumn
---@field column integer
---@field count integer Labels run from 1 to this. The last stands for a missing or unseen id.

---@class gtrain.DataSet: gtrain.Examples
---@field x gtrain.tensor One row a sample.
---@field y? gtrain.tensor Class labels from 1 (an int32 vector), a vector of numbers, or one column a target.
---@field features? string[] The names of the columns of `x`.
---@field classes? (string|number)[] What each label stands for.
---@field encoding? gtrain.Encoding How a file's columns became `x` and `y`.
---@field ids? table<string, gtrain.IdColumn> By the name of the column.
---@field filled? table<string, table> For each column that had missing cells, their `count` in the file.

---Fashion-MNIST: `x` is rows x 784 pixels in [0, 1], `y` labels from 1 to 10. Without `dir` it looks in
---`$GTRAIN_DATA/fashion-mnist`, then where Debian's dataset-fashion-mnist puts it.
---@param dir? string A folder with the four IDX files, gzipped or not.
---@return gtrain.DataSet train
---@return gtrain.DataSet test
function data.fashion_mnist(dir) return require "gtrain.data.fashion_mnist"(dir) end

---What is otherwise detected from the file.
---@class gtrain.LayoutOptions
---@field separator? string One character; " " is any run of blanks, and "  " a run of two or more.
---@field header? boolean Whether the table's first row names the columns.
---@field header_rows? integer How many rows the header takes, as with a row of units; the first names the columns.
---@field row_names? boolean The header is one cell short: column 1 has no name. Detected if it numbers the rows.
---@field skip? integer Lines above the table.
---@field max_rows? integer Stops after this many rows, as above a footer.
---@field pad? boolean Fills short rows with empty cells, which otherwise raise.
---@field encoding? string A name that iconv knows, such as "CP1251".
---@field quiet? boolean Prints no notices.

---A column's name or position, or a list of them. Names match whatever their case, spaces and underscores.
---@alias gtrain.Columns string|integer|(string|integer)[]

---@class gtrain.CsvOptions: gtrain.LayoutOptions
---@field target? gtrain.Columns What goes to `y`.
---@field drop? gtrain.Columns What goes nowhere.
---@field categorical? gtrain.Columns One-hot, whatever they hold.
---@field ids? gtrain.Columns One column of labels each, for an embedding.
---@field max_one_hot? integer A column with more categories than this is read as if `ids` named it.
---@field classify? boolean Makes labels of a target that holds numbers.
---@field dtype? "float32"|"float64" Of `x` and of a `y` of numbers. "float32" by default, or that of `like`.
---@field decimal? "."|","
---@field day_first? boolean Whether 10/04/2025 is in April.
---@field missing? "mean"|"drop"|"error"|"nan" What a missing cell does; "mean" by default.
---@field na? (string|number)[] Further spellings of a missing cell.
---@field not_na? string[] Spellings of a missing cell, such as "NA", that are categories in a column of text.
---@field units? string[] Text to ignore beside a number, such as "$" or "kg".
---@field like? gtrain.DataSet|userdata Encodes as this data set, or as the one that this graph was last fitted on.

---@class gtrain.EncodedColumn
---@field name string
---@field position integer In the training file.
---@field offset? integer Comes off each number first, or off a date's days since 1970.
---@field unit? string Of a column of amounts, such as "$".
---@field mean? number Of a column of numbers, less the offset.
---@field categories? (string|number)[] Of a column of text, in the order of its one-hot columns or labels.
---@field is_id? boolean Whether `x` holds its labels.
---@field parts? table<string, number> Of a column of dates or times: each feature that it becomes, with its mean.

---Plain data, which JSON can hold.
---@class gtrain.Encoding
---@field features gtrain.EncodedColumn[]
---@field targets gtrain.EncodedColumn[]
---@field header boolean Whether the training file had one.
---@field width integer How many columns it had.
---@field decimal? string Its decimal mark, if it showed one.
---@field day_first? boolean The order in its dates, if it showed one.
---@field dotted_day_first? boolean The same for dates with dots; without it they have the day first.
---@field dtype? "float64" Absent for float32.
---@field na string[]
---@field units string[]

---A data set from a delimited file, which may be gzipped. Text features become one-hot, dates a few numbers, and a text
---target labels in sorted order. What is ambiguous raises, and names the option that settles it.
---
---A cell is missing if it is empty, `NA`, `N/A`, `n/a`, `#N/A`, `<NA>`, `NaN`, `nan`, `NULL`, `null`, `\N` or `?`.
---Among numbers and dates, so are `-`, `.`, `None`, `NaT` and the like. Among two-letter codes, `NA` is a category.
---
---A column of dates called `when` becomes `when:days` (since the start of the first day), `when:day_of_year` (1 to
---366), `when:weekday` (1 is Monday) and `when:hour` (0 to 24). A time zone affects only the first. A two-digit year
---comes last, and means 1969 to 2068. Dates with dots have the day first by default, and a target of dates stays text.
---@param path string
---@param options? gtrain.CsvOptions
---@return gtrain.DataSet
function data.csv(path, options) return require("gtrain.data.csv").read(path, options) end

---A delimited file's cells as strings. Unquoted cells are trimmed.
---@param path string
---@param options? gtrain.LayoutOptions
---@return string[][] rows
---@return string[]? header
function data.rows(path, options) return require("gtrain.data.source").rows(path, options) end

---Two data sets, the first with `fraction` of the rows. They are shuffled, and stratified when there are `classes`;
---with `shuffle = false` the first part is the first rows. Both keep every other field.
---@param set gtrain.DataSet
---@param fraction number
---@param options? { shuffle?: boolean }
---@return gtrain.DataSet first
---@return gtrain.DataSet second
function data.split(set, fraction, options) return require "gtrain.data.split"(set, fraction, options) end

return data
