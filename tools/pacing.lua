-- Quarto reads a page's executed output as soon as pandoc has finished the page before it.
-- So pandoc is held here until `pacing.py` says that the next page is ready. Lua cannot sleep.

local WAIT = [[
import os, sys, time
os.chdir(os.environ["BOOK_PACING"])
while not os.path.exists(sys.argv[1]):
    if not os.path.exists("executing"):
        sys.exit("The next page could not be executed.")
    time.sleep(0.1)
]]
local part = pandoc.path.filename(pandoc.system.get_working_directory())
local sign = "after-" .. part .. "-" .. PANDOC_STATE.output_file
pandoc.pipe(os.getenv("BOOK_PYTHON"), { "-S", "-c", WAIT, sign }, "")
