from leaktap.cli.commands.main import main

main()
