/** The console's statements, read as the server reads them. */
import { readFileSync, readdirSync } from 'node:fs';

const FOLDER = 'src/console/statements';

export const statements = readdirSync(FOLDER).flatMap((file) =>
  readFileSync(`${FOLDER}/${file}`, 'utf8')
    .split(/^-- (?=read: |write: )/m)
    .slice(1)
    .map((part) => /^(?<kind>\w+): (?<name>\w+)\n(?<text>.*)/s.exec(part).groups),
);
