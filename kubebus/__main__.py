from kubebus.cli.main import main

main()
