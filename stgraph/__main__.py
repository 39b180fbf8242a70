from stgraph.cli import main

main()
