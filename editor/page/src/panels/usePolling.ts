import { useEffect, useEffectEvent, useState } from "react";

/** The latest answer of the server's: asked again when `subject` changes, and while the page is in view. */
export function usePolling<T>(subject: string, everyMs: number, request: () => Promise<T>) {
  const [result, setResult] = useState<{ subject: string; answer?: T; error?: string }>();
  const ask = useEffectEvent(request);
  useEffect(() => {
    let timer: number | undefined;
    let wanted = true;
    async function poll() {
      const outcome = await ask().then(
        (answer) => ({ answer }),
        (error: Error) => ({ error: error.message }),
      );
      if (!wanted) return;
      setResult({ subject, ...outcome });
      later();
    }
    function later() {
      timer = setTimeout(() => (document.hidden ? later() : poll()), everyMs);
    }
    poll();
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [subject, everyMs]);
  return result ?? { subject };
}
