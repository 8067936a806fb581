local text = assert(io.open('hello.txt')):read('a')
assert(assert(io.open('copy.txt', 'w')):write(text:upper())):close()
assert(io.lines('copy.txt')() == 'HELLO FROM THE DISK')
assert(os.remove('copy.txt'))
