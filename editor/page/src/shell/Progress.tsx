import { percent } from "../format";

export function Progress({ label, work }: { label: string; work: [done: number, total: number] }) {
  return (
    <span className="progress">
      <progress aria-label={label} max={work[1]} value={work[0]} /> {percent(work)}%
    </span>
  );
}
