// Version 1.6 brings its own types, but crashes Node 20 when it is loaded.
declare module 'fs-native-extensions' {
  export function tryLock(descriptor: number): boolean;
}
