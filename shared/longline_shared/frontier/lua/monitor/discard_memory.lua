-- Delete some of a memory that its crawl has forgotten.
--
-- args: memory
-- result: whether to call again

return commit(require('memory').discard(args.memory, 1000))
