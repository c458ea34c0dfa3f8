from flowkit.supervisor.worker.process import Worker

Worker.main()
