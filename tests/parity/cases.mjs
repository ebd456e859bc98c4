// The calls that both workers get, in this order, in one session.
import bash from './bash.mjs';
import edit from './edit.mjs';
import glob from './glob.mjs';
import grep from './grep.mjs';
import read from './read.mjs';
import write from './write.mjs';

export const cases = [...read, ...write, ...edit, ...glob, ...grep, ...bash];
