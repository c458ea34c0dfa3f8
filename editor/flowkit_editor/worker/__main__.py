from flowkit_editor.worker.job import EditorWorker

EditorWorker.main()
