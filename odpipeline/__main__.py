from odpipeline.cli.app import main

main()
