std = "lua54"
max_line_length = 120
exclude_files = { "build*", ".offline" }

files["spec"] = { std = "+busted" }
